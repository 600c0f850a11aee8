package session

import (
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Defaults are what the configuration says about the default session. They are
// applied anew at each start.
type Defaults struct {
	Allow       []allowlist.Rule
	Hold        *time.Duration // nil: Options.Hold
	Credentials []string       // nil: each agent's only one
	Inspect     *bool          // nil: true
	TokenBudget *int64         // nil: Options.TokenBudget
}

// Default returns the default session, if it is open.
func (r *Registry) Default() (filter.Session, bool) {
	if s := r.lookUp(api.DefaultSession); s != nil {
		return s.live, true
	}
	return filter.Session{}, false
}

// DefaultWarnings says which agents the default session has no credential for, because the
// configuration has several and names none for it.
func (r *Registry) DefaultWarnings() []string {
	s := r.lookUp(api.DefaultSession)
	if s == nil || !s.stored.Configured {
		return nil
	}
	return r.options().withheldCredentials(s.stored, nil)
}

// checkServed refuses a session that no request could reach.
func (o *Options) checkServed(name string) error {
	if o.Sidecar && name != api.DefaultSession {
		return Errorf(ErrConflict, "a sidecar serves only the session %q: end that and open it anew, or start another sidecar", api.DefaultSession)
	}
	return nil
}

// applyDefaults keeps the password, and the stand-ins of the credentials that stay.
func (o *Options) applyDefaults(stored *store.Session) (err error) {
	stored.Configured, stored.Hold = true, o.Default.Hold
	switch {
	case o.Default.Inspect != nil:
		stored.Inspect, stored.KeepsInspect = *o.Default.Inspect, false
	case !stored.KeepsInspect:
		stored.Inspect = true
	}
	stored.Keys, err = o.giveKeys(stored.Keys, o.Default.Credentials)
	return err
}
