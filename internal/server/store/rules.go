package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// A Rule is a stored rule.
type Rule struct {
	ID      string
	Session string // its id; empty for a rule that applies always
	Action  allowlist.Action
	Rule    allowlist.Rule
	Source  string
	Created time.Time
}

func insertRule(ctx context.Context, tx *sql.Tx, r *Rule) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO rules (id, session, action, rule, source, created) VALUES (?, nullif(?, ''), ?, ?, ?, ?)",
		r.ID, r.Session, string(r.Action), r.Rule.String(), r.Source, r.Created.UnixMicro())
	return err
}

// RulesInForce returns the rules that apply always or to an open session, oldest first.
func (s *Store) RulesInForce(ctx context.Context) ([]Rule, error) {
	return query(ctx, s, scanRule, `
		SELECT id, coalesce(session, ''), action, rule, source, created FROM rules
		WHERE +session IS NULL OR +session IN (SELECT id FROM sessions WHERE ended IS NULL) -- with no index, nothing is sorted
		ORDER BY rowid`)
}

// RulesOf returns one session's own rules, oldest first.
func (s *Store) RulesOf(ctx context.Context, session string) ([]Rule, error) {
	return query(ctx, s, scanRule, "SELECT id, session, action, rule, source, created FROM rules WHERE session = ? ORDER BY rowid", session)
}

func scanRule(rows *sql.Rows) (Rule, error) {
	var (
		r       Rule
		text    string
		created int64
	)
	err := rows.Scan(&r.ID, &r.Session, &r.Action, &text, &r.Source, &created)
	if err != nil {
		return Rule{}, err
	}
	r.Created = time.UnixMicro(created)
	if r.Rule, err = allowlist.ParseRule(text); err != nil {
		return Rule{}, fmt.Errorf("stored as %s: %w", r.ID, err)
	}
	return r, nil
}
