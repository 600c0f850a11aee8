package session

import (
	"context"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// A PendingKind says what a pending entry asks for.
type PendingKind string

// The kinds of entry.
const (
	HostEntry PendingKind = "host" // a host and port, or the reads of them
	PathEntry PendingKind = "path" // a method and path, on a host that has only such rules
	ToolEntry PendingKind = "tool" // a tool that the provider would run
	// A TunnelEntry is for a connection that cannot work under inspection.
	TunnelEntry PendingKind = "tunnel"
)

// Pending is a pending entry: the requests of one session that the same rule
// would allow.
type Pending struct {
	ID          string                 `json:"id"`
	Session     string                 `json:"session" doc:"The session's id"`
	SessionName string                 `json:"session_name"`
	Kind        PendingKind            `json:"kind" enum:"host,path,tool,tunnel"`
	State       allowlist.PendingState `json:"state" enum:"waiting,settled,dismissed" doc:"Only an event shows a state other than waiting"`
	Rule        string                 `json:"rule" doc:"The rule that an allow makes. A deny is for the whole host"`
	Host        string                 `json:"host"`
	Port        uint16                 `json:"port" doc:"Of the first request"`
	Method      string                 `json:"method" doc:"Of the first request; empty if it was not seen"`
	Path        string                 `json:"path" doc:"Of the first request, without its query; empty if it was not seen"`
	Count       int                    `json:"count"`
	FirstSeen   time.Time              `json:"first_seen"`
	LastSeen    time.Time              `json:"last_seen"`
	HeldUntil   time.Time              `json:"held_until" doc:"After this its requests are refused at once"`
	Cautions    []Caution              `json:"cautions" nullable:"false" doc:"Why the host deserves a second look"`
}

// Pending returns the pending entries of one session, or with "" of all, oldest first.
func (r *Registry) Pending(ctx context.Context, session string) ([]Pending, error) {
	entries := r.allPending()
	if session != "" {
		s, err := r.Find(ctx, session)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(p allowlist.Pending) bool { return p.Session != s.ID })
	}
	slices.SortFunc(entries, func(a, b allowlist.Pending) int { return a.FirstSeen.Compare(b.FirstSeen) })
	described := make([]Pending, len(entries))
	for i, entry := range entries {
		described[i] = r.WithCautions(r.describePending(entry))
	}
	return described, nil
}

// WithCautions completes an entry that an [Observer] was given.
func (r *Registry) WithCautions(p Pending) Pending {
	p.Cautions = r.Cautions(p.Session, p.Host, p.Rule)
	return p
}

// PendingCount returns the number of pending entries in all sessions.
func (r *Registry) PendingCount() int { return len(r.allPending()) }

// Decide makes the rule of a pending entry, which settles it.
func (r *Registry) Decide(ctx context.Context, id string, decision Decision) (MadeRule, error) {
	entries := r.allPending()
	i := slices.IndexFunc(entries, func(p allowlist.Pending) bool { return p.ID == id })
	if i < 0 {
		return MadeRule{}, noSuchEntry(id)
	}
	rule := entries[i].Rule
	if decision.Action == allowlist.Deny {
		if kindOf(rule) == PathEntry {
			return MadeRule{}, Errorf(ErrInvalid, "a deny has no method or path: dismiss the entry, or deny all of %s", rule.HostWide())
		}
		rule = rule.HostWide()
	}
	spec := RuleSpec{Rule: rule.String(), Decision: decision}
	if decision.Scope == ForSession {
		spec.Session = entries[i].Session
	}
	return r.makeRule(ctx, spec, FromDecision)
}

// Dismiss drops a pending entry without making a rule, and refuses what it held.
func (r *Registry) Dismiss(id string) error {
	for _, s := range r.openSessions() {
		if s.live.Rules.Dismiss(id) {
			return nil
		}
	}
	return noSuchEntry(id)
}

func noSuchEntry(id string) error {
	return Errorf(ErrNotFound, "there is no pending entry %+.80q: it may have been decided already", id)
}

func (r *Registry) allPending() (entries []allowlist.Pending) {
	for _, s := range r.openSessions() {
		entries = append(entries, s.live.Rules.Pending()...)
	}
	return entries
}

// kindOf returns the kind of the entry that offers a rule.
func kindOf(offered allowlist.Rule) PendingKind {
	switch {
	case offered.Tool() != "":
		return ToolEntry
	case offered.IsTunnel():
		return TunnelEntry
	case offered.HasPath() && !offered.CoversAllReads():
		return PathEntry
	}
	return HostEntry
}

func (r *Registry) describePending(p allowlist.Pending) Pending {
	return Pending{
		ID:          p.ID,
		Session:     p.Session,
		SessionName: r.nameOf(p.Session),
		Kind:        kindOf(p.Rule),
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
