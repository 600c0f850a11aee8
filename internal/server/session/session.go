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
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/review/toolset"
	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// A Kind says what ends a session.
type Kind string

// The kinds of session.
const (
	Proxy   Kind = "proxy"   // it lasts until someone ends it
	Sandbox Kind = "sandbox" // it ends with its sandbox
	Review  Kind = "review"  // likewise, and it is read-only
)

// HasSandbox reports whether Sandstile makes the sandbox of such a session.
func (k Kind) HasSandbox() bool { return k == Sandbox || k == Review }

// A State says whether a session still carries traffic.
type State string

// The states of a session.
const (
	Open  State = "open"
	Ended State = "ended"
)

// A Spec describes a session to be opened.
type Spec struct {
	Name        string             `json:"name" doc:"Lower-case letters, digits and hyphens; unique among open sessions"`
	Allow       []string           `json:"allow,omitempty" doc:"Rules for this session alone"`
	Hold        *duration.Duration `json:"hold,omitempty" doc:"How long a request waits for a decision; default: the configuration's" example:"30s"`
	Credentials []string           `json:"credentials,omitzero" doc:"Names of credentials; default: for each agent, its credential if it has only one"`
	Inspect     *bool              `json:"inspect,omitempty" doc:"Read, decide and record each request, over HTTPS too; default: true"`
	TokenBudget *int64             `json:"token_budget,omitempty" minimum:"0" maximum:"9007199254740991" doc:"How many tokens it may spend; default: the configuration's"`
}

// A Session is what anyone with admin access may see of one: never its password
// or stand-ins.
type Session struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	Kind        Kind              `json:"kind" enum:"proxy,sandbox,review"`
	State       State             `json:"state" enum:"open,ended"`
	Hold        duration.Duration `json:"hold"`
	Inspect     bool              `json:"inspect"`
	Credentials []string          `json:"credentials" nullable:"false"`
	Usage       Usage             `json:"usage"`
	TokenBudget *int64            `json:"token_budget" nullable:"true" doc:"Null if it has none"`
	Created     time.Time         `json:"created"`
	Ended       *time.Time        `json:"ended,omitempty"`
	Ending      Ending            `json:"ending,omitempty" enum:"exited,failed,user,idle,turn,disk,disk_full,abandoned,serve_stopped,serve_restarted" doc:"What ended a sandbox's session"`
	Kept        bool              `json:"kept,omitempty" doc:"Its sandbox's changes are kept, and it can be resumed"`
	Pushes      []Push            `json:"pushes,omitempty" doc:"Up to 10 of its sandbox's, oldest first"`
	DiskBytes   int64             `json:"disk_bytes,omitempty" doc:"About what its records and waiting bodies take; left out if that is nothing, and in events"`
}

// An openSession never changes. A new one takes its place.
type openSession struct {
	stored     store.Session
	live       filter.Session
	budgetCuts int // how often its budget has been lowered
}

// Open opens a new session. It also returns warnings about its rules and credentials.
func (r *Registry) Open(ctx context.Context, spec Spec) (_ Session, warnings []string, err error) {
	return r.openNew(ctx, spec, Proxy)
}

func (r *Registry) openNew(ctx context.Context, spec Spec, kind Kind) (_ Session, warnings []string, err error) {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return Session{}, nil, err
	}
	defer unlock()
	r.changing.Lock()
	defer r.changing.Unlock()

	if !validName.MatchString(spec.Name) {
		return Session{}, nil, Errorf(ErrInvalid,
			"%+.80q cannot name a session: use 1 to 63 lower-case letters, digits and hyphens, and start with no hyphen", spec.Name)
	}
	if err := r.options().checkServed(spec.Name); err != nil {
		return Session{}, nil, err
	}
	if err := r.checkUnused(spec.Name); err != nil {
		return Session{}, nil, err
	}
	stored := store.Session{ID: newID("s_"), Name: spec.Name, Kind: string(kind), Password: newPassword(), Created: now(), TokenBudget: spec.TokenBudget}
	if spec.isPlainDefault() {
		err = r.options().applyDefaults(&stored)
	} else {
		stored.Hold, stored.Inspect = (*time.Duration)(spec.Hold), spec.Inspect == nil || *spec.Inspect
		stored.Keys, err = r.options().giveKeys(nil, spec.Credentials)
	}
	if err != nil {
		return Session{}, nil, err
	}
	rules, warnings, err := r.firstRules(stored, spec.Allow)
	if err != nil {
		return Session{}, nil, err
	}
	changes, priority := []store.Change{{Session: &stored}}, reserve.Ordinary
	for _, rule := range rules {
		changes = append(changes, store.Change{Rule: &rule})
	}
	if stored.Configured { // which every start needs
		priority = reserve.Essential
	}
	if err := r.storeFirst(ctx, priority, changes...); err != nil {
		return Session{}, nil, err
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
func (r *Registry) announce(stored store.Session, rules []store.Rule) (Session, error) {
	current, err := r.options().update(stored) // since a reload may have come while it was being stored
	if err != nil {
		current = stored
	}
	if err := r.activate(current); err != nil {
		return Session{}, err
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
	if Kind(stored.Kind) == Review {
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
func (r *Registry) End(ctx context.Context, session string, ending Ending) error {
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
func (o *Options) ended(stored store.Session, ending Ending) store.Session {
	stored.Ended, stored.Password, stored.Keys = now(), "", slices.Clone(stored.Keys)
	if Kind(stored.Kind) != Sandbox { // which follows the configuration again when it is resumed
		stored.TokenBudget = o.budget(stored)
	}
	for i := range stored.Keys {
		stored.Keys[i].StandIn = ""
	}
	if Kind(stored.Kind).HasSandbox() {
		stored.Ending = string(ending)
	}
	return stored
}

// Find returns the session with that id, or the newest with that name.
func (r *Registry) Find(ctx context.Context, session string) (Session, error) {
	stored, err := r.findStored(ctx, session)
	if err != nil {
		return Session{}, err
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
func (r *Registry) Sessions(ctx context.Context) ([]Session, error) {
	backlog := r.unstored() // first, so that a change is in one or the other
	stored, err := r.store.Sessions(ctx)
	sessions := make([]Session, len(stored))
	for i, s := range stored {
		if later, ok := latestUnstored(backlog, s.ID); ok {
			s = later
		}
		sessions[i] = r.show(s)
	}
	return sessions, err
}

// OpenSessions returns the open sessions, oldest first. It does not use the disk.
func (r *Registry) OpenSessions() []Session {
	sessions := []Session{}
	for _, s := range r.openSessions() {
		sessions = append(sessions, r.show(s.stored))
	}
	slices.SortFunc(sessions, func(a, b Session) int { return a.Created.Compare(b.Created) })
	return sessions
}

// show is describe for a read, which also has what changes with every request.
func (r *Registry) show(stored store.Session) Session {
	s := r.describe(stored)
	s.DiskBytes = r.options().Disk.DiskUse(s.ID)
	return s
}

func (o *Options) describe(stored store.Session) Session {
	s := Session{
		ID:          stored.ID,
		Name:        stored.Name,
		Kind:        Kind(stored.Kind),
		State:       Open,
		Hold:        duration.Duration(o.hold(stored)),
		Inspect:     stored.Inspect,
		Credentials: make([]string, len(stored.Keys)),
		Usage:       Usage(stored.Usage),
		TokenBudget: o.budget(stored),
		Created:     stored.Created.UTC(),
		Ending:      Ending(stored.Ending),
		Kept:        stored.Kept,
		Pushes:      describePushes(stored.Pushes),
	}
	for i, key := range stored.Keys {
		s.Credentials[i] = key.Credential
	}
	if !stored.Ended.IsZero() {
		if s.State, s.Ended = Ended, new(stored.Ended.UTC()); s.Kind != Sandbox {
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
