package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// allowedKeys lists, for each section, the keys that are implemented or are harmless to ignore. Any
// other key is refused, including any that Compose adds in the future.
var allowedKeys = map[string][]string{
	"services": strings.Fields(`
		command configs container_name depends_on entrypoint env_file environment extends healthcheck
		hostname image init links networks ports profiles secrets shm_size tmpfs user volumes working_dir

		annotations attach cap_drop deploy develop domainname expose label_file labels logging mac_address
		platform pull_policy pull_refresh_after read_only restart scale stdin_open stop_grace_period stop_signal tty

		blkio_config cpu_count cpu_percent cpu_period cpu_quota cpu_shares cpus cpuset mem_limit
		mem_reservation mem_swappiness memswap_limit oom_kill_disable oom_score_adj pids_limit ulimits`),
	"networks": strings.Fields("attachable driver_opts enable_ipv4 enable_ipv6 internal ipam labels name"),
	"volumes":  strings.Fields("labels name"),
	"secrets":  strings.Fields("environment file labels name"),
	"configs":  strings.Fields("content environment file labels name"),
}

// harmlessValues gives, for some keys that are otherwise refused, the one value that equals the
// default.
var harmlessValues = map[string]string{
	"services.network_mode": "bridge",
	"services.ipc":          "private",
	"networks.driver":       "bridge",
	"volumes.driver":        "local",
}

// refusedKeys returns the keys of a resolved definition that are not allowed.
func refusedKeys(section string, resolved map[string]any) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(resolved)), func(key string) bool {
		return slices.Contains(allowedKeys[section], key) || strings.HasPrefix(key, "x-") || isHarmless(resolved[key], harmlessValues[section+"."+key])
	})
}

// isHarmless reports whether a value is empty, false or equal to harmless, and so requests nothing.
func isHarmless(value any, harmless string) bool {
	switch value := value.(type) {
	case bool:
		return !value
	case string:
		return value == "" || value == harmless
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil
}

// checkTopLevelKeys refuses unknown keys at the top of a document, and sections of the wrong type.
func (d document) checkTopLevelKeys() (errs Problems) {
	for _, e := range mappingEntries(d.root) {
		empty := e.value.ShortTag() == "!!null"
		var problem string
		switch {
		case e.key == "version", e.key == "name", e.key == "models", strings.HasPrefix(e.key, "x-"):
		case e.key == "include":
			if !empty && e.value.Kind != yaml.SequenceNode {
				return Problems{fmt.Errorf("%s:%d: include must be a list", d.file, e.line)}
			}
		case allowedKeys[e.key] == nil:
			problem = "is not allowed at the top of the file: services go under services, and your own keys start with x-"
		case !empty && e.value.Kind != yaml.MappingNode:
			problem = "must be a mapping of names"
		}
		if problem != "" {
			errs = append(errs, fmt.Errorf("%s:%d: %q %s", d.file, e.line, e.key, problem))
		}
	}
	return errs
}
