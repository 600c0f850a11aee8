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

// needs adds the services that this one depends on to the plan.
func (c *checker) needs(ctx context.Context) []Need {
	wanted := map[string]types.ServiceDependency{}
	for _, link := range c.config.Links {
		name, _, _ := strings.Cut(link, ":")
		wanted[name] = types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true}
	}
	maps.Copy(wanted, c.config.DependsOn)

	var needs []Need
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		key := "links"
		if _, ok := c.config.DependsOn[name]; ok {
			key = "depends_on." + name
		}
		if !wanted[name].Required && c.visits[name] == nil && !c.startsByDefault(name) {
			continue
		}
		if !c.visit(ctx, name) {
			c.refuse(key, name, "there is no service %q", name)
		}
		until := conditions[wanted[name].Condition]
		switch other := c.visits[name]; {
		case other == nil:
		case !other.done:
			c.refuse(key, name, "it and %q wait for each other: remove one of the dependencies", name)
		case c.has("build"):
		case other.service == nil:
			c.notice("%s starts without %q, which it depends on", c.definition, name)
		case until == Healthy && other.unchecked:
			c.refuse(key, name, "%q has its health check turned off, so it never gets healthy", name)
		default:
			needs = append(needs, Need{name, until})
		}
	}
	for _, link := range c.config.Links {
		name, alias, _ := strings.Cut(link, ":")
		if other := c.visits[name]; other != nil && other.service != nil {
			c.alias(other.service, "links", alias)
		}
	}
	return needs
}
