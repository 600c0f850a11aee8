package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/review/toolset"
	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// An openSession never changes. A new one takes its place.
type openSession struct {
	stored     store.Session
	live       filter.Session
	budgetCuts int // how often its budget has been lowered
}

// Open opens a new session. It also returns warnings about its rules and credentials.
func (r *Registry) Open(ctx context.Context, spec api.SessionSpec) (_ api.Session, warnings []string, err error) {
	return r.openNew(ctx, spec, api.KindProxy)
}

func (r *Registry) openNew(ctx context.Context, spec api.SessionSpec, kind api.SessionKind) (_ api.Session, warnings []string, err error) {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return api.Session{}, nil, err
	}
	defer unlock()
	r.changing.Lock()
	defer r.changing.Unlock()

	if !validName.MatchString(spec.Name) {
		return api.Session{}, nil, Errorf(ErrInvalid,
			"%+.80q cannot name a session: use 1 to 63 lower-case letters, digits and hyphens, and start with no hyphen", spec.Name)
	}
	if err := r.options().checkServed(spec.Name); err != nil {
		return api.Session{}, nil, err
	}
	if err := r.checkUnused(spec.Name); err != nil {
		return api.Session{}, nil, err
	}
	stored := store.Session{ID: newID("s_"), Name: spec.Name, Kind: string(kind), Password: newPassword(), Created: now(), TokenBudget: spec.TokenBudget}
	if spec.IsPlainDefault() {
		err = r.options().applyDefaults(&stored)
	} else {
		stored.Hold, stored.Inspect = (*time.Duration)(spec.Hold), spec.Inspect == nil || *spec.Inspect
		stored.Keys, err = r.options().giveKeys(nil, spec.Credentials)
	}
	if err != nil {
		return api.Session{}, nil, err
	}
	rules, warnings, err := r.firstRules(stored, spec.Allow)
	if err != nil {
		return api.Session{}, nil, err
	}
	changes, priority := []store.Change{{Session: &stored}}, reserve.Ordinary
	for _, rule := range rules {
		changes = append(changes, store.Change{Rule: &rule})
	}
	if stored.Configured { // which every start needs
		priority = reserve.Essential
	}
	if err := r.storeFirst(ctx, priority, changes...); err != nil {
		return api.Session{}, nil, err
	}
	opened, err := r.announce(stored, rules)
	return opened, append(warnings, r.options().withheldCredentials(stored, spec.Credentials)...), err
}

func (r *Registry) checkUnused(name string) error {
	if r.lookUp(name) != nil {
		return Errorf(ErrConflict, "a session named %q is open already: choose another name, or end it first", name)
	}
	return nil
}

func newPassword() string { return strings.ToLower(rand.Text()) }

// announce activates a session that has been stored with its rules, and tells the observer.
func (r *Registry) announce(stored store.Session, rules []store.Rule) (api.Session, error) {
	current, err := r.options().update(stored) // since a reload may have come while it was being stored
	if err != nil {
		current = stored
	}
	if err := r.activate(current); err != nil {
		return api.Session{}, err
	}
	r.storeIfChanged(stored, current)
	stored = current
	r.options().Observer.SessionOpened(r.describe(stored))
	for _, rule := range rules {
		r.enforce(rule)
		r.options().Observer.RuleChanged(r.describeRule(rule), false)
	}
	return r.describe(stored), nil
}

// activate lets a stored session carry traffic.
func (r *Registry) activate(stored store.Session) error {
	keys, err := r.options().keyring(stored.Name, stored.Keys)
	if err != nil {
		return err
	}
	rules := r.list.Open(allowlist.SessionOptions{ID: stored.ID, Hold: r.options().hold(stored), MaxPending: r.options().MaxPending})
	account := new(filter.Account)
	account.Add(stored.Usage)
	live := filter.Session{Name: stored.Name, Rules: rules, Keys: keys, Inspect: stored.Inspect, Account: account, Disk: r.options().Disk.Share(stored.ID)}
	if api.SessionKind(stored.Kind) == api.KindReview {
		live.ReadOnly = &filter.ReadOnly{Tools: toolset.Listed()}
	}
	r.register(&openSession{stored: stored, live: live})
	for _, rule := range r.options().rulesOf(stored) {
		r.enforce(rule)
	}
	return nil
}

// register puts s in the place of any earlier state of it.
func (r *Registry) register(s *openSession) {
	s.live.Account.SetBudget(r.options().budget(s.stored))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[s.stored.ID], r.open[s.stored.Name] = s, s
	r.byPassword[sha256.Sum256([]byte(s.stored.Password))] = s
}

// Live returns an open session as the filter has it.
func (r *Registry) Live(ctx context.Context, session string) (filter.Session, error) {
	s, err := r.findOpen(ctx, session)
	if err != nil {
		return filter.Session{}, err
	}
	return s.live, nil
}

// End ends an open session and closes its connections. Its Network list stays.
// The ending is kept only for a sandbox's. It is stored later: see [Registry.AwaitStored].
func (r *Registry) End(ctx context.Context, session string, ending api.Ending) error {
	found, err := r.findOpen(ctx, session)
	if err != nil {
		return err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	s := r.lookUp(found.stored.ID)
	if s == nil {
		return errEndedMeanwhile(found.stored.Name)
	}

	stored := r.options().ended(s.stored, ending)
	stored.Usage = s.live.Account.Usage()
	r.storeLater(store.Change{Session: &stored}) // first, so that it is found as soon as it is no longer open

	s.live.Rules.End()
	r.rules.forgetSession(stored.ID)
	r.mu.Lock()
	delete(r.open, stored.ID)
	delete(r.open, stored.Name)
	delete(r.byPassword, sha256.Sum256([]byte(s.stored.Password)))
	r.mu.Unlock()
	r.options().Observer.SessionEnded(r.describe(stored))
	return nil
}

// ended returns a session with nothing left in it that opens anything.
func (o *Options) ended(stored store.Session, ending api.Ending) store.Session {
	stored.Ended, stored.Password, stored.Keys = now(), "", slices.Clone(stored.Keys)
	if api.SessionKind(stored.Kind) != api.KindSandbox { // which follows the configuration again when it is resumed
		stored.TokenBudget = o.budget(stored)
	}
	for i := range stored.Keys {
		stored.Keys[i].StandIn = ""
	}
	if api.SessionKind(stored.Kind).HasSandbox() {
		stored.Ending = string(ending)
	}
	return stored
}

// Find returns the session with that id, or the newest with that name.
func (r *Registry) Find(ctx context.Context, session string) (api.Session, error) {
	stored, err := r.findStored(ctx, session)
	if err != nil {
		return api.Session{}, err
	}
	return r.show(stored), nil
}

// findStored uses the disk only for a session whose end has been stored.
func (r *Registry) findStored(ctx context.Context, session string) (store.Session, error) {
	if stored, ok := r.inMemory(session); ok {
		return stored, nil
	}
	stored, found, err := r.store.FindSession(ctx, session)
	if err == nil && !found {
		err = Errorf(ErrNotFound, "there is no session %+.80q: `sandstile session list` shows them", session)
	}
	return stored, err
}

// inMemory returns a session that is open, or whose end has not been stored.
func (r *Registry) inMemory(session string) (store.Session, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.open[session]; s != nil {
		return s.stored, true
	}
	return latestUnstored(r.backlog, session)
}

// Sessions returns all sessions, open or ended, oldest first.
func (r *Registry) Sessions(ctx context.Context) ([]api.Session, error) {
	backlog := r.unstored() // first, so that a change is in one or the other
	stored, err := r.store.Sessions(ctx)
	sessions := make([]api.Session, len(stored))
	for i, s := range stored {
		if later, ok := latestUnstored(backlog, s.ID); ok {
			s = later
		}
		sessions[i] = r.show(s)
	}
	return sessions, err
}

// OpenSessions returns the open sessions, oldest first. It does not use the disk.
func (r *Registry) OpenSessions() []api.Session {
	sessions := []api.Session{}
	for _, s := range r.openSessions() {
		sessions = append(sessions, r.show(s.stored))
	}
	slices.SortFunc(sessions, func(a, b api.Session) int { return a.Created.Compare(b.Created) })
	return sessions
}

// show is describe for a read, which also has what changes with every request.
func (r *Registry) show(stored store.Session) api.Session {
	s := r.describe(stored)
	s.DiskBytes = r.options().Disk.DiskUse(s.ID)
	return s
}

func (o *Options) describe(stored store.Session) api.Session {
	s := api.Session{
		ID:          stored.ID,
		Name:        stored.Name,
		Kind:        api.SessionKind(stored.Kind),
		State:       api.StateOpen,
		Hold:        duration.Duration(o.hold(stored)),
		Inspect:     stored.Inspect,
		Credentials: make([]string, len(stored.Keys)),
		Usage:       api.Usage(stored.Usage),
		TokenBudget: o.budget(stored),
		Created:     stored.Created.UTC(),
		Ending:      api.Ending(stored.Ending),
		Kept:        stored.Kept,
		Pushes:      describePushes(stored.Pushes),
	}
	for i, key := range stored.Keys {
		s.Credentials[i] = key.Credential
	}
	if !stored.Ended.IsZero() {
		if s.State, s.Ended = api.StateEnded, new(stored.Ended.UTC()); s.Kind != api.KindSandbox {
			s.TokenBudget = stored.TokenBudget
		}
	}
	return s
}

func (o *Options) hold(stored store.Session) time.Duration {
	if stored.Hold != nil {
		return *stored.Hold
	}
	return o.Hold
}
