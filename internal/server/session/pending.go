package session

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
)

// Pending returns the pending entries of one session, oldest first. If idOrName is empty, it returns
// the entries of all sessions.
func (r *Registry) Pending(ctx context.Context, idOrName string) ([]api.Pending, error) {
	entries := r.allPending()
	if idOrName != "" {
		s, err := r.findStored(ctx, idOrName)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(p allowlist.Pending) bool { return p.Session != s.ID })
	}
	slices.SortFunc(entries, func(a, b allowlist.Pending) int { return a.FirstSeen.Compare(b.FirstSeen) })
	described := make([]api.Pending, len(entries))
	for i, entry := range entries {
		described[i] = r.WithCautions(r.describePending(entry))
	}
	return described, nil
}

// WithCautions adds the cautions to an entry that an [Observer] was given.
func (r *Registry) WithCautions(p api.Pending) api.Pending {
	p.Cautions = r.Cautions(p.Session, p.Host, p.Rule)
	return p
}

// PendingCount returns the number of pending entries in all sessions.
func (r *Registry) PendingCount() int { return len(r.allPending()) }

// Decide allows or denies a pending entry by adding the rule that it offers.
func (r *Registry) Decide(ctx context.Context, id string, decision api.Decision) (api.MadeRule, error) {
	entries := r.allPending()
	i := slices.IndexFunc(entries, func(p allowlist.Pending) bool { return p.ID == id })
	if i < 0 {
		return api.MadeRule{}, errNoSuchEntry(id)
	}
	rule := entries[i].Rule
	if decision.Action == allowlist.Deny {
		if pendingKind(rule) == api.PendingPath {
			return api.MadeRule{}, Errorf(ErrInvalid, "a deny has no method or path: dismiss the entry, or deny all of %s", rule.HostWide())
		}
		rule = rule.HostWide()
	}
	spec := api.RuleSpec{Rule: rule.String(), Decision: decision}
	if decision.Scope == api.ScopeSession {
		spec.Session = entries[i].Session
	}
	return r.addRule(ctx, spec, api.SourceDecision)
}

// Dismiss drops a pending entry without adding a rule, and refuses the requests that it held.
func (r *Registry) Dismiss(id string) error {
	for _, s := range r.allOpen() {
		if s.live.Rules.Dismiss(id) {
			return nil
		}
	}
	return errNoSuchEntry(id)
}

func errNoSuchEntry(id string) error {
	return Errorf(ErrNotFound, "there is no pending entry %+.80q: it may have been decided already", id)
}

func (r *Registry) allPending() (entries []allowlist.Pending) {
	for _, s := range r.allOpen() {
		entries = append(entries, s.live.Rules.Pending()...)
	}
	return entries
}

// pendingKind returns the kind of the entry that offers a rule.
func pendingKind(offered allowlist.Rule) api.PendingKind {
	switch {
	case offered.Tool() != "":
		return api.PendingTool
	case offered.IsTunnel():
		return api.PendingTunnel
	case offered.HasPath() && !offered.CoversAllReads():
		return api.PendingPath
	}
	return api.PendingHost
}

func (r *Registry) describePending(p allowlist.Pending) api.Pending {
	return api.Pending{
		ID:          p.ID,
		Session:     p.Session,
		SessionName: r.sessionName(p.Session),
		Kind:        pendingKind(p.Rule),
		State:       p.State,
		Rule:        p.Rule.String(),
		Host:        p.Target.Host.String(),
		Port:        p.Target.Port,
		Method:      p.Method,
		Path:        p.Path,
		Count:       p.Count,
		FirstSeen:   p.FirstSeen.UTC(),
		LastSeen:    p.LastSeen.UTC(),
		HeldUntil:   p.HeldUntil.UTC(),
	}
}
