package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

const (
	// sessionColumns are the columns that [putSession] writes.
	sessionColumns = "id, name, kind, configured, hold, inspect, keeps_inspect, password, keys, created, ended, ending, kept, pushes, token_budget, models"
	// selectSessions starts a statement whose rows [scanSession] reads.
	selectSessions = "SELECT " + sessionColumns + ", input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, estimated, " +
		usageByModel + " FROM sessions "
	// usageByModel gives [store.Session.UsageByModel] as JSON. As a subquery, it is read at the same moment as the total.
	usageByModel = `(SELECT iif(count(*), json_group_object(model, json_object('input_tokens', m.input_tokens, 'output_tokens', m.output_tokens,
		'cache_read_tokens', m.cache_read_tokens, 'cache_write_tokens', m.cache_write_tokens, 'estimated', json(iif(m.estimated, 'true', 'false')))), 'null')
		FROM model_usage AS m WHERE m.session = sessions.id)`
)

// Apply implements [store.SessionStore].
func (db *DB) Apply(ctx context.Context, priority store.Priority, changes ...store.Change) error {
	reservePriority := diskreserve.Ordinary
	if priority == store.Essential {
		reservePriority = diskreserve.Essential
	}
	return db.write(ctx, reservePriority, func(ctx context.Context, tx *sql.Tx) (err error) {
		for _, change := range changes {
			switch {
			case change.Session != nil:
				err = putSession(ctx, tx, change.Session)
			case change.Rule != nil:
				err = insertRule(ctx, tx, change.Rule)
			default:
				_, err = tx.ExecContext(ctx, "DELETE FROM rules WHERE id = ?", change.RemovedRuleID)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Sessions implements [store.SessionStore].
func (db *DB) Sessions(ctx context.Context) ([]store.Session, error) {
	return query(ctx, db, scanSession, selectSessions+"ORDER BY rowid")
}

// OpenSessions implements [store.SessionStore].
func (db *DB) OpenSessions(ctx context.Context) ([]store.Session, error) {
	return query(ctx, db, scanSession, selectSessions+"WHERE ended IS NULL ORDER BY rowid")
}

// FindSession implements [store.SessionStore].
func (db *DB) FindSession(ctx context.Context, idOrName string) (session store.Session, found bool, err error) {
	sessions, err := query(ctx, db, scanSession, selectSessions+"WHERE id = ?1 OR name = ?1 ORDER BY rowid DESC LIMIT 1", idOrName)
	if len(sessions) == 0 {
		return store.Session{}, false, err
	}
	return sessions[0], true, nil
}

func putSession(ctx context.Context, tx *sql.Tx, s *store.Session) error {
	credentials, err := json.Marshal(s.Credentials)
	if err != nil {
		return err
	}
	pushes, err := json.Marshal(s.Pushes)
	if err != nil {
		return err
	}
	models, err := json.Marshal(s.Models)
	if err != nil {
		return err
	}
	var hold, ended *int64
	if s.Hold != nil {
		hold = new(s.Hold.Microseconds())
	}
	if !s.Ended.IsZero() {
		ended = new(s.Ended.UnixMicro())
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO sessions (`+sessionColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET hold = excluded.hold, inspect = excluded.inspect, keeps_inspect = excluded.keeps_inspect,
			password = excluded.password, keys = excluded.keys, ended = excluded.ended, ending = excluded.ending, kept = excluded.kept,
			pushes = excluded.pushes, token_budget = excluded.token_budget, models = excluded.models`,
		s.ID, s.Name, s.Kind, s.FromConfig, hold, s.Inspect, s.KeepsInspect, s.Password, string(credentials),
		s.Created.UnixMicro(), ended, s.Ending, s.Kept, string(pushes), s.TokenBudget, string(models),
	)
	return err
}

func scanSession(rows *sql.Rows) (s store.Session, err error) {
	var hold, ended *int64
	var credentials, pushes, models, byModel []byte
	err = rows.Scan(
		&s.ID, &s.Name, &s.Kind, &s.FromConfig, &hold, &s.Inspect, &s.KeepsInspect, &s.Password, &credentials,
		timeField{&s.Created}, &ended, &s.Ending, &s.Kept, &pushes, &s.TokenBudget, &models,
		&s.Usage.Input, &s.Usage.Output, &s.Usage.CacheRead, &s.Usage.CacheWrite, &s.Usage.Estimated, &byModel,
	)
	if err != nil {
		return store.Session{}, err
	}
	if hold != nil {
		s.Hold = new(time.Duration(*hold) * time.Microsecond)
	}
	if ended != nil {
		s.Ended = time.UnixMicro(*ended)
	}
	err = cmp.Or(json.Unmarshal(credentials, &s.Credentials), json.Unmarshal(pushes, &s.Pushes),
		json.Unmarshal(models, &s.Models), json.Unmarshal(byModel, &s.UsageByModel))
	return s, err
}

// selectRules starts a statement whose rows [scanRule] reads.
const selectRules = "SELECT id, coalesce(session, ''), action, rule, source, created FROM rules "

// ActiveRules implements [store.SessionStore].
func (db *DB) ActiveRules(ctx context.Context) ([]store.Rule, error) {
	// The unary plus keeps SQLite from using the index on session, whose results it would have to sort.
	return query(ctx, db, scanRule, selectRules+"WHERE +session IS NULL OR +session IN (SELECT id FROM sessions WHERE ended IS NULL) ORDER BY rowid")
}

// SessionRules implements [store.SessionStore].
func (db *DB) SessionRules(ctx context.Context, sessionID string) ([]store.Rule, error) {
	return query(ctx, db, scanRule, selectRules+"WHERE session = ? ORDER BY rowid", sessionID)
}

func insertRule(ctx context.Context, tx *sql.Tx, r *store.Rule) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO rules (id, session, action, rule, source, created) VALUES (?, nullif(?, ''), ?, ?, ?, ?)",
		r.ID, r.SessionID, r.Action, r.Rule.String(), r.Source, r.Created.UnixMicro())
	return err
}

func scanRule(rows *sql.Rows) (r store.Rule, err error) {
	var text string
	if err := rows.Scan(&r.ID, &r.SessionID, &r.Action, &text, &r.Source, timeField{&r.Created}); err != nil {
		return store.Rule{}, err
	}
	r.Rule, err = allowlist.ParseRule(text)
	if err != nil {
		return store.Rule{}, fmt.Errorf("stored as %s: %w", r.ID, err)
	}
	return r, nil
}
