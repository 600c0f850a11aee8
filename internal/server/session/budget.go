package session

import (
	"cmp"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

func (o *Options) budget(stored store.Session) *int64 {
	if stored.Configured {
		return cmp.Or(stored.TokenBudget, o.Default.TokenBudget, o.TokenBudget)
	}
	return cmp.Or(stored.TokenBudget, o.TokenBudget)
}

// describe has an open session's usage from its account, which is ahead of the store.
func (r *Registry) describe(stored store.Session) api.Session {
	if s := r.lookUp(stored.ID); s != nil {
		stored.Usage = s.live.Account.Usage()
	}
	return r.options().describe(stored)
}
