package compose

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

// A serviceChecker turns one resolved service into a [Service]. Its methods record refusals and
// notices in the builder and keep going, so that the user sees all problems at once.
type serviceChecker struct {
	*modelBuilder
	*definition
	config types.ServiceConfig
}

// refuse records an error about a dotted key. See [definition.position] for word.
func (c *serviceChecker) refuse(key, word, format string, args ...any) {
	c.refusals = append(c.refusals, c.errorf(key, word, format, args...))
}

// buildService checks every key of the service, and returns the result even if something was refused.
func (c *serviceChecker) buildService(resolved map[string]any, needs []Dependency) *Service {
	before := len(c.refusals)
	for _, key := range refusedKeys("services", resolved) {
		c.refuse(key, "", "not allowed beside a sandbox: remove it, or choose other services with --service")
	}
	c.checkIgnoredKeys()
	s := &Service{
		Name:       c.checkSyntax("", c.name, hostName),
		Image:      c.checkImage(),
		Entrypoint: c.checkCommand("entrypoint", c.config.Entrypoint),
		Command:    c.checkArguments("command", c.config.Command),
		Env:        c.checkEnvironment(),
		User:       c.checkOptional("user", c.config.User, userName),
		WorkDir:    c.checkOptional("working_dir", c.config.WorkingDir, absolutePath),
		Hostname:   c.checkOptional("hostname", c.config.Hostname, hostName),
		DependsOn:  needs,
		Health:     c.checkHealthCheck(),
		Ports:      c.checkPorts(),
		ShmSize:    int64(c.config.ShmSize),
		Init:       c.config.Init != nil && *c.config.Init,
	}
	if s.ShmSize < 0 {
		c.refuse("shm_size", "", "it cannot be negative")
	}
	c.addNetworkAliases(s)
	c.addMounts(s)
	for _, name := range slices.Sorted(maps.Keys(c.unsetVariables)) {
		const unset = "the variable %s is not set and counts as empty; " + unsetVariableAdvice
		c.addNotice(unset, name)
		// The unset variable may have caused the refusal, and notices are not shown when Load fails.
		if len(c.refusals) > before {
			c.refusals = append(c.refusals, fmt.Errorf("%s: %s: "+unset, c.position("", ""), c.definition, name))
		}
	}
	return s
}

// checkIgnoredKeys adds a notice for each ignored key that a user would miss. It refuses device
// reservations, and label files outside the repository.
func (c *serviceChecker) checkIgnoredKeys() {
	if deploy := c.config.Deploy; deploy != nil {
		if wants := deploy.Resources.Reservations; wants != nil && len(wants.Devices)+len(wants.GenericResources) > 0 {
			c.refuse("deploy.resources.reservations", "", "no service gets a device of the host: remove it")
		}
	}
	if scale := c.config.GetScale(); scale != 1 {
		c.addNotice("%s runs once, not %d times", c.definition, scale)
	}
	if c.config.Platform != "" {
		c.addNotice("%s runs on the engine's own platform, whether or not that is %q", c.definition, c.config.Platform)
	}
	if c.config.ReadOnly {
		c.addNotice("%s can write to its own files: read_only is ignored", c.definition)
	}
	for _, file := range c.config.LabelFiles {
		if _, err := c.repo.resolvePath(file); err != nil {
			c.refuse("label_file", file, "%w", err)
		}
	}
}

// checkEnvironment returns the variables from env_file and environment. The latter take precedence.
func (c *serviceChecker) checkEnvironment() map[string]string {
	variables := c.lastLayer().env
	own := c.config.Environment.Resolve(variables.Resolve).ToMapping()
	env := types.Mapping{}
	for _, file := range c.config.EnvFiles {
		if file.Format != "" {
			c.refuse("env_file", file.Path, "the format %q is not supported: remove it, and quote the file's values", file.Format)
			continue
		}
		err := c.readEnvFile(file.Path, env, variables.Clone().Merge(own))
		if err != nil && (bool(file.Required) || !errors.Is(err, fs.ErrNotExist)) {
			c.refuse("env_file", file.Path, "%w", err)
		}
	}
	maps.Copy(env, own)
	for name := range c.config.Environment {
		if _, ok := env[name]; !ok {
			c.unsetVariables[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.checkSyntax("environment", name, variableName)
		c.checkArguments("environment."+name, []string{env[name]})
	}
	if len(env) == 0 {
		return nil
	}
	return env
}

func isHealthCheckDisabled(check *types.HealthCheckConfig) bool {
	return check != nil && (check.Disable || len(check.Test) > 0 && check.Test[0] == "NONE")
}

// checkHealthCheck returns the service's health check, or nil if the file gives no test.
func (c *serviceChecker) checkHealthCheck() *HealthCheck {
	check := c.config.HealthCheck
	if check == nil || len(check.Test) == 0 || isHealthCheckDisabled(check) {
		return nil
	}
	kind, test := check.Test[0], check.Test[1:]
	if len(test) == 0 || kind != "CMD" && kind != "CMD-SHELL" {
		c.refuse("healthcheck.test", "", "start it with CMD or CMD-SHELL, and then give a command")
		return nil
	}
	if kind == "CMD-SHELL" {
		test = append([]string{"/bin/sh", "-c"}, test...)
	}
	duration := func(key string, written *types.Duration) time.Duration {
		if written == nil {
			return 0
		}
		if *written < 0 {
			c.refuse("healthcheck."+key, "", "it cannot be negative")
		}
		return time.Duration(*written)
	}
	health := &HealthCheck{
		Test:        c.checkCommand("healthcheck.test", test),
		Interval:    cmp.Or(duration("interval", check.Interval), 30*time.Second),
		Timeout:     cmp.Or(duration("timeout", check.Timeout), 30*time.Second),
		StartPeriod: duration("start_period", check.StartPeriod),
		Retries:     3,
	}
	if check.Retries != nil && *check.Retries > 0 {
		health.Retries = int(min(*check.Retries, math.MaxInt32))
	}
	return health
}

// addNetworkAliases gives s the aliases that it has on any of its networks, because the sandbox has
// only one network.
func (c *serviceChecker) addNetworkAliases(s *Service) {
	c.addAlias(s, "container_name", c.config.ContainerName)
	// An invalid hostname has been refused already, and should not be refused twice.
	if hostName.matches(s.Hostname) {
		c.addAlias(s, "hostname", s.Hostname)
	}
	networks := c.config.Networks
	if len(networks) == 0 {
		networks = map[string]*types.ServiceNetworkConfig{"default": nil}
	}
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		c.networks[name] = true
		if name != "default" || slices.Contains(c.sectionNames("networks"), name) {
			c.resolveResource("networks", name, &types.NetworkConfig{})
		}
		network := networks[name]
		if network == nil {
			continue
		}
		for _, alias := range network.Aliases {
			c.addAlias(s, "networks."+name+".aliases", alias)
		}
		if network.Ipv4Address != "" || network.Ipv6Address != "" {
			c.addNotice("%s does not get its fixed address: reach it by name", c.definition)
		}
	}
}

func (c *serviceChecker) addAlias(s *Service, key, alias string) {
	if alias != "" && alias != s.Name && alias != "localhost" && !slices.Contains(s.Aliases, alias) {
		s.Aliases = append(s.Aliases, c.checkSyntax(key, alias, hostName))
	}
}

// checkPorts returns the TCP ports that the service publishes.
func (c *serviceChecker) checkPorts() []Port {
	var ports []Port
	for _, written := range c.config.Ports {
		if protocol := strings.ToLower(written.Protocol); protocol != "tcp" {
			c.addNotice("%s has %s ports, which are not published: reach them by the service's name", c.definition, strings.ToUpper(protocol))
			continue
		}
		// A published range means any one port of it, so the first will do.
		first, _, _ := strings.Cut(written.Published, "-")
		number, err := strconv.ParseUint(first, 10, 16)
		if first != "" && err != nil || written.Target == 0 || written.Target > math.MaxUint16 {
			c.refuse("ports", first, "%q is no pair of ports: use 1 to 65535", written.Published+":"+strconv.Itoa(int(written.Target)))
			continue
		}
		port := Port{uint16(number), uint16(written.Target)}
		switch owner, taken := c.portOwners[port.Published]; {
		case port.Published == 0:
			c.addNotice("%s names no port to publish %d on: reach it as %s:%[2]d", c.definition, port.Target, c.name)
		case slices.Contains(ports, port): // The file repeats a port for each host address.
		case taken:
			c.refuse("ports", first, "service %q publishes port %d already: change one of them", owner, port.Published)
		default:
			c.portOwners[port.Published] = c.name
			ports = append(ports, port)
		}
	}
	return ports
}
