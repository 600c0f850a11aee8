package compose

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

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
