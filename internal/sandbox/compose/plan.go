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

// A plan is a model in the making.
type plan struct {
	*project
	services []*Service
	notices  []string
	refusals []error
	visits   map[string]*visit
	ports    map[uint16]string // the service that publishes each
	networks map[string]bool
}

// A visit is what is known of a service that the plan has come to.
type visit struct {
	done      bool
	service   *Service // nil if it is left out or unreadable
	unchecked bool     // its health check is turned off
}

func check(ctx context.Context, project *project, chosen []string) (Model, error) {
	p := &plan{project: project, visits: map[string]*visit{}, ports: map[uint16]string{}, networks: map[string]bool{}}
	names := p.names("services")
	if len(names) == 0 {
		return Model{}, errors.New("the Compose file has no services")
	}
	if len(chosen) == 0 {
		chosen = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !p.startsByDefault(name) })
	}
	for _, name := range chosen {
		if !p.visit(ctx, name) {
			p.refusals = append(p.refusals, fmt.Errorf("there is no service %q: choose among %q", name, names))
		}
	}
	if err := ctx.Err(); err != nil {
		return Model{}, err
	}
	if len(p.refusals) > 0 {
		return Model{}, errors.Join(p.refusals...)
	}
	if len(p.networks) > 1 {
		p.notice("the networks %s become one, so every service can reach every other", strings.Join(slices.Sorted(maps.Keys(p.networks)), ", "))
	}
	model := Model{Services: []Service{}, Notices: p.notices}
	for _, service := range p.services {
		model.Services = append(model.Services, *service)
	}
	return model, nil
}

// startsByDefault leaves it to visit to report what cannot be resolved.
func (p *plan) startsByDefault(name string) bool {
	d := p.define("services", name)
	if len(d.layers) == 0 {
		return false
	}
	if layers, err := p.withBases(name, d.layers, p.documents, new(int)); err == nil {
		d.layers = layers
	}
	var config types.ServiceConfig
	if _, err := p.resolve(d, &config, "profiles"); err != nil {
		return true
	}
	active := strings.Split(strings.ReplaceAll(p.env[consts.ComposeProfiles], " ", ""), ",")
	return config.HasProfile(active)
}

// visit adds a service after those that it depends on, and says whether it exists.
func (p *plan) visit(ctx context.Context, name string) bool {
	d := p.define("services", name)
	if len(d.layers) == 0 {
		return false
	}
	if p.visits[name] != nil || ctx.Err() != nil {
		return true
	}
	v := &visit{}
	p.visits[name] = v
	defer func() { v.done = true }()

	var err error
	if d.layers, err = p.withBases(name, d.layers, p.documents, new(int)); err != nil {
		p.refusals = append(p.refusals, err)
		return true
	}
	c := &checker{plan: p, definition: d}
	var only []string
	if d.has("build") {
		p.notice("%s is left out, since it has build: only ready images are started", d)
		only = []string{"depends_on", "links"}
	}
	resolved, err := p.resolve(d, &c.config, only...)
	if err != nil {
		p.refusals = append(p.refusals, err)
		return true
	}
	needs := c.needs(ctx)
	if !d.has("build") {
		v.service, v.unchecked = c.service(resolved, needs), healthIsOff(c.config.HealthCheck)
		p.services = append(p.services, v.service)
	}
	return true
}

func (p *plan) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.notices, text) {
		p.notices = append(p.notices, text)
	}
}
