package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/store"
)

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
