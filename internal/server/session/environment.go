package session

import (
	"cmp"
	"context"
	"net/url"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

// Environment returns that of an open session.
func (r *Registry) Environment(ctx context.Context, session string, from environment.Viewpoint) (environment.Environment, error) {
	o := r.options()
	s, err := r.findOpen(ctx, session)
	if err == nil {
		err = o.checkServed(s.stored.Name)
	}
	if err != nil {
		return environment.Environment{}, err
	}
	spec := environment.Spec{Viewpoint: from, Trust: o.Trust, Inspect: s.stored.Inspect, Keys: s.live.Keys, StandIns: map[string]inject.StandIn{}}
	if relayed := api.SessionKind(s.stored.Kind).HasSandbox() && from.Proxy != ""; !o.Sidecar && !relayed {
		spec.User = url.UserPassword(s.stored.Name, s.stored.Password)
	}
	spec.Proxy = cmp.Or(from.Proxy, o.Proxy)
	for _, credential := range o.Credentials { // not only the session's own
		spec.Secrets = append(spec.Secrets, credential.Variables()...)
	}
	for _, key := range s.stored.Keys { // which may have gone missing
		spec.StandIns[key.Credential], spec.Secrets = key.StandIn, append(spec.Secrets, key.Variables...)
	}

	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	e, err := environment.New(ctx, spec)
	if err != nil {
		return e, Errorf(ErrInvalid, "%v", err)
	}
	return e, nil
}
