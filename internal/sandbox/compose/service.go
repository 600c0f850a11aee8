package compose

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

// A checker turns one resolved service into a Service, and tells the plan what is wrong with it.
type checker struct {
	*plan
	*definition
	config types.ServiceConfig
}

// refuse blames a dotted key, or the item with word in its list.
func (c *checker) refuse(key, word, format string, args ...any) {
	c.refusals = append(c.refusals, c.errorf(key, word, format, args...))
}

func (c *checker) service(resolved map[string]any, needs []Need) *Service {
	before := len(c.refusals)
	for _, key := range refusedKeys("services", resolved) {
		c.refuse(key, "", "not allowed beside a sandbox: remove it, or choose other services with --service")
	}
	c.deployment()
	s := &Service{
		Name:       c.matching("", c.name, hostName),
		Image:      c.image(),
		Entrypoint: c.program("entrypoint", c.config.Entrypoint),
		Command:    c.arguments("command", c.config.Command),
		Env:        c.environment(),
		User:       c.optional("user", c.config.User, userName),
		WorkDir:    c.optional("working_dir", c.config.WorkingDir, absolutePath),
		Hostname:   c.optional("hostname", c.config.Hostname, hostName),
		Needs:      needs,
		Health:     c.health(),
		Ports:      c.published(),
		ShmSize:    int64(c.config.ShmSize),
		Init:       c.config.Init != nil && *c.config.Init,
	}
	if s.ShmSize < 0 {
		c.refuse("shm_size", "", "it cannot be negative")
	}
	c.join(s)
	c.mount(s)
	for _, name := range slices.Sorted(maps.Keys(c.unset)) {
		const unset = "the variable %s is not set and counts as empty; " + setItInEnv
		c.notice(unset, name)
		if len(c.refusals) > before { // it may be the cause, and a refusal comes with no notices
			c.refusals = append(c.refusals, fmt.Errorf("%s: %s: "+unset, c.place("", ""), c.definition, name))
		}
	}
	return s
}

// deployment speaks of the ignored keys that a user would miss.
func (c *checker) deployment() {
	if deploy := c.config.Deploy; deploy != nil {
		if wants := deploy.Resources.Reservations; wants != nil && len(wants.Devices)+len(wants.GenericResources) > 0 {
			c.refuse("deploy.resources.reservations", "", "no service gets a device of the host: remove it")
		}
	}
	if scale := c.config.GetScale(); scale != 1 {
		c.notice("%s runs once, not %d times", c.definition, scale)
	}
	if c.config.Platform != "" {
		c.notice("%s runs on the engine's own platform, whether or not that is %q", c.definition, c.config.Platform)
	}
	if c.config.ReadOnly {
		c.notice("%s can write to its own files: read_only is ignored", c.definition)
	}
	for _, file := range c.config.LabelFiles {
		if _, err := c.tree.find(file); err != nil {
			c.refuse("label_file", file, "%w", err)
		}
	}
}

func (c *checker) environment() map[string]string {
	variables := c.last().env
	own := c.config.Environment.Resolve(variables.Resolve).ToMapping()
	env := types.Mapping{}
	for _, file := range c.config.EnvFiles {
		if file.Format != "" {
			c.refuse("env_file", file.Path, "the format %q is not supported: remove it, and quote the file's values", file.Format)
			continue
		}
		err := c.readEnv(file.Path, env, variables.Clone().Merge(own))
		if err != nil && (bool(file.Required) || !errors.Is(err, fs.ErrNotExist)) {
			c.refuse("env_file", file.Path, "%w", err)
		}
	}
	maps.Copy(env, own)
	for name := range c.config.Environment {
		if _, ok := env[name]; !ok {
			c.unset[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.matching("environment", name, variableName)
		c.arguments("environment."+name, []string{env[name]})
	}
	if len(env) == 0 {
		return nil
	}
	return env
}

func healthIsOff(check *types.HealthCheckConfig) bool {
	return check != nil && (check.Disable || len(check.Test) > 0 && check.Test[0] == "NONE")
}

func (c *checker) health() *Health {
	check := c.config.HealthCheck
	if check == nil || len(check.Test) == 0 || healthIsOff(check) {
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
	duration := func(key string, given *types.Duration) time.Duration {
		if given == nil {
			return 0
		}
		if *given < 0 {
			c.refuse("healthcheck."+key, "", "it cannot be negative")
		}
		return time.Duration(*given)
	}
	health := &Health{
		Test:        c.program("healthcheck.test", test),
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
