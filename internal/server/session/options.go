package session

import (
	"cmp"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Options configure a [Registry]. Most of them come from the configuration file.
type Options struct {
	Credentials []*inject.Credential
	Agents      agent.Set
	Guard       allowlist.Guard
	Allow, Deny []allowlist.Rule
	Hold        time.Duration
	MaxPending  int
	TokenBudget *int64 // nil for no budget
	Default     Defaults

	// Sidecar permits only the default session, whose sandbox needs no password.
	Sidecar bool
	// Proxy is the host:port at which a sandbox on this machine, or the sidecar's sandbox,
	// reaches the proxy.
	Proxy string
	// Trust has the certificates that a sandbox's programs are told to trust.
	Trust environment.Trust

	Disk     DiskAccounting
	Observer Observer
}

// Defaults are the configuration's settings for the default session. Each start and each reload
// applies them again.
type Defaults struct {
	Allow       []allowlist.Rule
	Hold        *time.Duration // nil for Options.Hold
	Credentials []string       // nil for each provider's only credential
	Inspect     *bool          // nil for true
	TokenBudget *int64         // nil for Options.TokenBudget
	Models      []string       // nil for no limit
}

// DiskAccounting tracks how much disk space each session uses.
type DiskAccounting interface {
	// Share returns the space that the session's spooled request bodies may take.
	Share(sessionID string) filter.DiskShare
	// DiskUse returns how many bytes the session uses.
	DiskUse(sessionID string) int64
}

// An Observer is notified of each change. Its methods must not block or call the registry.
type Observer interface {
	SessionOpened(api.Session)
	SessionChanged(api.Session)
	SessionEnded(api.Session)
	RuleChanged(rule api.Rule, removed bool)
	// PendingChanged gets the entry without its cautions. [Registry.WithCautions] adds them.
	PendingChanged(api.Pending)
	// CredentialMissing reports that a session's credential is not configured any more, or
	// has lost some of its hosts.
	CredentialMissing(sessionName, credential string)
	// StoringFailed gets the reason why the backlog cannot be stored, and then nil once it has been.
	StoringFailed(error)
}

// effectiveHold returns the session's own hold, or else the configured one.
func (o *Options) effectiveHold(stored store.Session) time.Duration {
	if stored.Hold != nil {
		return *stored.Hold
	}
	return o.Hold
}

// effectiveBudget returns the session's own token budget, or else the configured one, or else nil.
func (o *Options) effectiveBudget(stored store.Session) *int64 {
	if stored.FromConfig {
		return cmp.Or(stored.TokenBudget, o.Default.TokenBudget, o.TokenBudget)
	}
	return cmp.Or(stored.TokenBudget, o.TokenBudget)
}

// effectiveModels returns the patterns of the session's own models, or else the configured ones, or else nil.
func (o *Options) effectiveModels(stored store.Session) []string {
	if stored.FromConfig && stored.Models == nil {
		return o.Default.Models
	}
	return stored.Models
}

// allowedModels returns [Options.effectiveModels] in the form that the filter uses.
func (o *Options) allowedModels(stored store.Session) inject.ModelPatterns {
	// The patterns were checked when they were set. Any that are invalid all the same allow no model.
	models, _ := inject.ParseModelPatterns(o.effectiveModels(stored))
	return models
}

// applyTo returns a stored session brought up to date with the options.
func (o *Options) applyTo(stored store.Session) (store.Session, error) {
	if stored.FromConfig {
		return o.applyDefaults(stored)
	}
	stored.Credentials = o.withCurrentDefinitions(stored.Credentials)
	return stored, nil
}

// applyDefaults returns the default session with the configured settings. The session keeps its
// password, and the stand-ins of the credentials that it still has.
func (o *Options) applyDefaults(stored store.Session) (_ store.Session, err error) {
	stored.FromConfig = true
	stored.Hold = o.Default.Hold
	switch {
	case o.Default.Inspect != nil:
		stored.Inspect = *o.Default.Inspect
		stored.KeepsInspect = false
	case !stored.KeepsInspect:
		stored.Inspect = true
	}
	stored.Credentials, err = o.assignCredentials(stored.Credentials, o.Default.Credentials)
	return stored, err
}

// checkReachable refuses a session that no request could reach.
func (o *Options) checkReachable(name string) error {
	if o.Sidecar && name != api.DefaultSession {
		return Errorf(ErrConflict, "a sidecar serves only the session %q: end that and open it anew, or start another sidecar", api.DefaultSession)
	}
	return nil
}
