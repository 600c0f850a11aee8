package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/reserve"
)

// A Session is a stored session.
type Session struct {
	ID         string
	Name       string
	Kind       string
	Configured bool           // it follows the configuration's default session
	Hold       *time.Duration // nil: the configuration's
	Inspect    bool
	Password   string // empty once it has ended
	Keys       []Key
	Created    time.Time
	Ended      time.Time // zero while it is open
	Ending     string    // of a sandbox's session
	Kept       bool      // it can be resumed, and so does not expire
	Pushes     []Push    // oldest first

	// KeepsInspect marks a configured session from before sessions inspected by default. Its
	// sandbox may not trust the CA, so Inspect stays until the configuration names a value.
	KeepsInspect bool

	TokenBudget *int64       // nil: the configuration's
	Usage       inject.Usage // which only PutRecords changes
}

// A Key is a credential that a session was given. The real value is never stored.
type Key struct {
	Credential string         `json:"credential"`
	Targets    []string       `json:"targets"`   // every host:port that it has been for
	Variables  []string       `json:"variables"` // that have held it or a stand-in for it
	StandIn    inject.StandIn `json:"stand_in"`
}

// A Push is an attempt to push a sandbox's changes.
type Push struct {
	ID           string       `json:"id"`
	Time         time.Time    `json:"time"`
	State        string       `json:"state"`
	Failure      string       `json:"failure,omitempty"`
	Repositories []PushResult `json:"repositories,omitempty"`
}

// A PushResult is what a push has done in one repository.
type PushResult struct {
	Name    string `json:"name"`
	Text    string `json:"text,omitempty"`
	Link    string `json:"link,omitempty"`
	Failure string `json:"failure,omitempty"`
}

const selectSessions = "SELECT id, name, kind, configured, hold, inspect, keeps_inspect, password, keys, created, ended, ending, kept, pushes, token_budget, " + usageColumns + " FROM sessions "

// PutSession stores a new session, or the changes to an existing one. It is for a start,
// which must work on a full disk.
func (s *Store) PutSession(ctx context.Context, session Session) error {
	return s.Apply(ctx, reserve.Essential, Change{Session: &session})
}

func putSession(ctx context.Context, tx *sql.Tx, session *Session) error {
	keys, errKeys := json.Marshal(session.Keys)
	pushes, errPushes := json.Marshal(session.Pushes)
	if err := cmp.Or(errKeys, errPushes); err != nil {
		return err
	}
	var hold, ended sql.Null[int64]
	if session.Hold != nil {
		hold = sql.Null[int64]{V: session.Hold.Microseconds(), Valid: true}
	}
	if !session.Ended.IsZero() {
		ended = sql.Null[int64]{V: session.Ended.UnixMicro(), Valid: true}
	}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO sessions (id, name, kind, configured, hold, inspect, keeps_inspect, password, keys, created, ended, ending, kept, pushes, token_budget)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET hold = excluded.hold, inspect = excluded.inspect, keeps_inspect = excluded.keeps_inspect,
			password = excluded.password, keys = excluded.keys, ended = excluded.ended, ending = excluded.ending, kept = excluded.kept,
			pushes = excluded.pushes, token_budget = excluded.token_budget`,
		session.ID, session.Name, session.Kind, session.Configured, hold, session.Inspect, session.KeepsInspect, session.Password, string(keys),
		session.Created.UnixMicro(), ended, session.Ending, session.Kept, string(pushes), session.TokenBudget,
	)
	return err
}

// Sessions returns every session, oldest first.
func (s *Store) Sessions(ctx context.Context) ([]Session, error) {
	return query(ctx, s, scanSession, selectSessions+"ORDER BY rowid")
}

// OpenSessions returns the sessions that have not ended, oldest first.
func (s *Store) OpenSessions(ctx context.Context) ([]Session, error) {
	return query(ctx, s, scanSession, selectSessions+"WHERE ended IS NULL ORDER BY rowid")
}

// FindSession returns the session with that id, or the newest with that name.
func (s *Store) FindSession(ctx context.Context, idOrName string) (session Session, found bool, err error) {
	sessions, err := query(ctx, s, scanSession, selectSessions+"WHERE id = ?1 OR name = ?1 ORDER BY rowid DESC LIMIT 1", idOrName)
	if len(sessions) == 0 {
		return Session{}, false, err
	}
	return sessions[0], true, err
}

func scanSession(rows *sql.Rows) (Session, error) {
	var (
		s            Session
		hold, ended  sql.Null[int64]
		keys, pushes []byte
		created      int64
	)
	if err := rows.Scan(&s.ID, &s.Name, &s.Kind, &s.Configured, &hold, &s.Inspect, &s.KeepsInspect, &s.Password, &keys, &created, &ended,
		&s.Ending, &s.Kept, &pushes, &s.TokenBudget, &s.Usage.Input, &s.Usage.Output, &s.Usage.CacheRead, &s.Usage.CacheWrite, &s.Usage.Estimated); err != nil {
		return Session{}, err
	}
	s.Created = time.UnixMicro(created)
	if hold.Valid {
		s.Hold = new(time.Duration(hold.V) * time.Microsecond)
	}
	if ended.Valid {
		s.Ended = time.UnixMicro(ended.V)
	}
	errKeys, errPushes := json.Unmarshal(keys, &s.Keys), json.Unmarshal(pushes, &s.Pushes)
	return s, cmp.Or(errKeys, errPushes)
}
