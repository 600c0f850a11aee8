package session

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/review/tools"
	"github.com/sandstile/sandstile/internal/server/store"
)

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// Open opens a new session. It also returns warnings about the session's rules and credentials.
func (r *Registry) Open(ctx context.Context, spec api.SessionSpec) (_ api.Session, warnings []string, err error) {
	return r.open(ctx, spec, api.KindProxy)
}

func (r *Registry) open(ctx context.Context, spec api.SessionSpec, kind api.SessionKind) (_ api.Session, warnings []string, err error) {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return api.Session{}, nil, err
	}
	defer unlock()
	r.changeMu.Lock()
	defer r.changeMu.Unlock()

	stored, err := r.newSession(spec, kind)
	if err != nil {
		return api.Session{}, nil, err
	}
	rules, warnings, err := r.initialRules(stored, spec.Allow)
	if err != nil {
		return api.Session{}, nil, err
	}

	changes := []store.Change{{Session: &stored}}
	for _, rule := range rules {
		changes = append(changes, store.Change{Rule: &rule})
	}
	priority := store.Ordinary
	if stored.FromConfig { // Every start needs the default session.
		priority = store.Essential
	}
	if err := r.storeFirst(ctx, priority, changes...); err != nil {
		return api.Session{}, nil, err
	}
	opened, err := r.finishOpening(stored, rules)
	return opened, append(warnings, r.options().ambiguityWarnings(stored, spec.Credentials)...), err
}

// newSession checks a spec, and returns the session that it describes.
func (r *Registry) newSession(spec api.SessionSpec, kind api.SessionKind) (_ store.Session, err error) {
	if !validName.MatchString(spec.Name) {
		return store.Session{}, Errorf(ErrInvalid,
			"%+.80q cannot name a session: use 1 to 63 lower-case letters, digits and hyphens, and start with no hyphen", spec.Name)
	}
	if err := r.options().checkReachable(spec.Name); err != nil {
		return store.Session{}, err
	}
	if err := r.checkNameIsFree(spec.Name); err != nil {
		return store.Session{}, err
	}
	if err := checkModels(spec.Models); err != nil {
		return store.Session{}, err
	}
	stored := store.Session{
		ID: newID("s_"), Name: spec.Name, Kind: kind, Password: newPassword(), Created: now(), TokenBudget: spec.TokenBudget, Models: spec.Models,
	}
	if spec.IsConfiguredDefault() {
		return r.options().applyDefaults(stored)
	}
	stored.Hold = (*time.Duration)(spec.Hold)
	stored.Inspect = spec.Inspect == nil || *spec.Inspect
	stored.Credentials, err = r.options().assignCredentials(nil, spec.Credentials)
	return stored, err
}

func (r *Registry) checkNameIsFree(name string) error {
	if r.lookUp(name) != nil {
		return Errorf(ErrConflict, "a session named %q is open already: choose another name, or end it first", name)
	}
	return nil
}

// finishOpening activates a session that has just been stored, enforces its rules and notifies the
// observer. The caller must hold r.changeMu.
func (r *Registry) finishOpening(stored store.Session, rules []store.Rule) (api.Session, error) {
	// A reload may have changed the options while the session was being stored.
	current, err := r.options().applyTo(stored)
	if err != nil {
		current = stored
	}
	if err := r.activate(current); err != nil {
		return api.Session{}, err
	}
	r.storeLaterIfChanged(stored, current)
	r.options().Observer.SessionOpened(r.describe(current))
	for _, rule := range rules {
		r.enforceRule(rule)
		r.options().Observer.RuleChanged(r.describeRule(rule), false)
	}
	return r.describe(current), nil
}

// activate lets requests use a stored session, with the rules that the configuration has for it.
func (r *Registry) activate(stored store.Session) error {
	options := r.options()
	keyring, err := options.keyring(stored)
	if err != nil {
		return err
	}
	live := filter.Session{
		Name:    stored.Name,
		Rules:   r.list.Open(allowlist.SessionOptions{ID: stored.ID, Hold: options.effectiveHold(stored), MaxPending: options.MaxPending}),
		Keys:    keyring,
		Inspect: stored.Inspect,
		Account: new(filter.Account),
		Disk:    options.Disk.Share(stored.ID),
	}
	live.Account.Add(stored.Usage)
	for model, usage := range stored.UsageByModel {
		live.Account.Attribute(model, usage)
	}
	if stored.Kind == api.KindReview {
		live.ReadOnly = &filter.ReadOnly{Tools: tools.Allowed()}
	}
	r.register(&openSession{stored: stored, live: live})
	for _, rule := range options.sessionRules(stored) {
		r.enforceRule(rule)
	}
	return nil
}

// End ends an open session and closes its connections. The session's Network list stays. The ending
// is recorded only for a sandbox's session. The change is stored later: see [Registry.AwaitStored].
func (r *Registry) End(ctx context.Context, idOrName string, ending api.Ending) error {
	found, err := r.findOpen(ctx, idOrName)
	if err != nil {
		return err
	}
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	s := r.lookUp(found.stored.ID)
	if s == nil {
		return errJustEnded(found.stored.Name)
	}

	ended := r.options().markEnded(s.stored, ending)
	ended.Usage, ended.UsageByModel = s.live.Account.UsageByModel()
	// The backlog gets the session before it is unregistered, so that it can be found at every moment.
	r.storeLater(store.Change{Session: &ended})

	s.live.Rules.End()
	r.rules.removeSession(ended.ID)
	r.unregister(s)
	r.options().Observer.SessionEnded(r.describe(ended))
	return nil
}

// markEnded returns the ended state of a session, which has no password and no stand-ins.
func (o *Options) markEnded(stored store.Session, ending api.Ending) store.Session {
	stored.Ended = now()
	stored.Password = ""
	stored.Credentials = slices.Clone(stored.Credentials)
	for i := range stored.Credentials {
		stored.Credentials[i].StandIn = ""
	}
	stored.Models = o.effectiveModels(stored)
	// A sandbox's session can be resumed, and then follows the configured budget again.
	if stored.Kind != api.KindSandbox {
		stored.TokenBudget = o.effectiveBudget(stored)
	}
	if stored.Kind.HasSandbox() {
		stored.Ending = ending
	}
	return stored
}
