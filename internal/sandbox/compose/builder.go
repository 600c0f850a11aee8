package compose

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/types"
)

// A modelBuilder collects the services and notices of a project.
type modelBuilder struct {
	*project
	services   []*Service // in start order
	notices    []string
	states     map[string]*serviceState // by service name
	portOwners map[uint16]string        // service name by published port
	networks   map[string]bool
}

// A serviceState tracks one service during the depth-first walk of the dependencies.
type serviceState struct {
	done           bool     // false while its dependencies are being added
	service        *Service // nil if it is left out or cannot be resolved
	healthCheckOff bool
}

// buildModel checks the chosen services and their dependencies. It returns a model only if nothing was
// refused.
func buildModel(ctx context.Context, project *project, chosen, notices []string) (Model, error) {
	b := &modelBuilder{
		project:    project,
		notices:    notices,
		states:     map[string]*serviceState{},
		portOwners: map[uint16]string{},
		networks:   map[string]bool{},
	}
	names := b.sectionNames("services")
	if len(names) == 0 {
		return Model{}, errors.New("the Compose file has no services")
	}
	if len(chosen) == 0 {
		chosen = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !b.startsByDefault(name) })
	}
	for _, name := range chosen {
		if !b.addService(ctx, name) {
			b.refusals = append(b.refusals, fmt.Errorf("there is no service %q: choose among %q", name, names))
		}
	}
	if err := ctx.Err(); err != nil {
		return Model{}, err
	}
	if len(b.refusals) > 0 {
		return Model{}, b.refusals
	}
	if len(b.networks) > 1 {
		b.addNotice("the networks %s become one, so every service can reach every other", strings.Join(slices.Sorted(maps.Keys(b.networks)), ", "))
	}
	model := Model{Services: []Service{}, Notices: b.notices}
	for _, service := range b.services {
		model.Services = append(model.Services, *service)
	}
	return model, nil
}

// startsByDefault reports whether the active profiles include a service. It returns true if the
// profiles cannot be resolved, so that addService reports the error.
func (b *modelBuilder) startsByDefault(name string) bool {
	d := b.findDefinition("services", name)
	if len(d.layers) == 0 {
		return false
	}
	if layers, err := b.followExtends(name, d.layers, b.documents, new(int)); err == nil {
		d.layers = layers
	}
	var config types.ServiceConfig
	if _, err := b.resolve(d, &config, "profiles"); err != nil {
		return true
	}
	active := strings.Split(strings.ReplaceAll(b.env[consts.ComposeProfiles], " ", ""), ",")
	return config.HasProfile(active)
}

// addService checks a service and adds it after its dependencies. It reports whether the service is
// defined.
func (b *modelBuilder) addService(ctx context.Context, name string) bool {
	d := b.findDefinition("services", name)
	if len(d.layers) == 0 {
		return false
	}
	if b.states[name] != nil || ctx.Err() != nil {
		return true
	}
	state := &serviceState{}
	b.states[name] = state
	defer func() { state.done = true }()

	var err error
	d.layers, err = b.followExtends(name, d.layers, b.documents, new(int))
	if err != nil {
		b.refusals = append(b.refusals, err)
		return true
	}
	c := &serviceChecker{modelBuilder: b, definition: d}
	var keys []string
	if d.hasKey("build") {
		b.addNotice("%s is left out, since it has build: only ready images are started", d)
		keys = []string{"depends_on", "links"}
	}
	resolved, err := b.resolve(d, &c.config, keys...)
	if err != nil {
		b.refusals = append(b.refusals, err)
		return true
	}
	needs := c.checkDependencies(ctx)
	if !d.hasKey("build") {
		state.service = c.buildService(resolved, needs)
		state.healthCheckOff = isHealthCheckDisabled(c.config.HealthCheck)
		b.services = append(b.services, state.service)
	}
	return true
}

// addNotice records a notice, unless the same one is there already.
func (b *modelBuilder) addNotice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(b.notices, text) {
		b.notices = append(b.notices, text)
	}
}

var conditions = map[string]Condition{
	types.ServiceConditionStarted:               Started,
	types.ServiceConditionHealthy:               Healthy,
	types.ServiceConditionCompletedSuccessfully: Completed,
}

// checkDependencies adds the services in depends_on and links to the model, and returns those that
// this service must wait for.
func (c *serviceChecker) checkDependencies(ctx context.Context) []Dependency {
	wanted := map[string]types.ServiceDependency{}
	for _, link := range c.config.Links {
		name, _, _ := strings.Cut(link, ":")
		wanted[name] = types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true}
	}
	maps.Copy(wanted, c.config.DependsOn)

	var needs []Dependency
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		key := "links"
		if _, ok := c.config.DependsOn[name]; ok {
			key = "depends_on." + name
		}
		if !wanted[name].Required && c.states[name] == nil && !c.startsByDefault(name) {
			continue
		}
		if !c.addService(ctx, name) {
			c.refuse(key, name, "there is no service %q", name)
		}
		until := conditions[wanted[name].Condition]
		switch other := c.states[name]; {
		case other == nil: // The service is unknown, or the context was cancelled.
		case !other.done:
			c.refuse(key, name, "it and %q wait for each other: remove one of the dependencies", name)
		case c.hasKey("build"): // This service is left out, so it waits for nothing.
		case other.service == nil:
			c.addNotice("%s starts without %q, which it depends on", c.definition, name)
		case until == Healthy && other.healthCheckOff:
			c.refuse(key, name, "%q has its health check turned off, so it never gets healthy", name)
		default:
			needs = append(needs, Dependency{name, until})
		}
	}
	for _, link := range c.config.Links {
		name, alias, _ := strings.Cut(link, ":")
		if other := c.states[name]; other != nil && other.service != nil {
			c.addAlias(other.service, "links", alias)
		}
	}
	return needs
}
