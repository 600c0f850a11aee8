package store_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestSessionsAndRulesSurviveReopening(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		session := store.Session{
			ID: "s_1", Name: "one", Kind: "proxy", FromConfig: true, KeepsInspect: true, Hold: new(time.Second), Password: "password", Created: noon,
			Models:      []string{"claude-*"},
			Credentials: []store.Credential{{Name: "claude", Targets: []string{"api.anthropic.com:443"}, StandIn: "sandstile_x"}},
		}
		ended := store.Session{ID: "s_0", Name: "one", Created: noon, Ended: noon.Add(time.Hour)}
		db := open()
		assert.NoError(t, putSession(t, db, ended, newRule(t, "r_0", "s_0")))
		assert.NoError(t, putSession(t, db, session, newRule(t, "r_1", "s_1")))
		assert.NoError(t, db.Apply(t.Context(), store.Ordinary, store.Change{Rule: new(newRule(t, "r_2", ""))}))
		assert.NoError(t, db.Close())

		db = open()
		wantEqual(t, assert.Must(db.Sessions(t.Context()))(t), []store.Session{ended, session})
		wantEqual(t, assert.Must(db.OpenSessions(t.Context()))(t), []store.Session{session})
		wantEqual(t, assert.Must(db.ActiveRules(t.Context()))(t), []store.Rule{newRule(t, "r_1", "s_1"), newRule(t, "r_2", "")})
		wantEqual(t, assert.Must(db.SessionRules(t.Context(), "s_0"))(t), []store.Rule{newRule(t, "r_0", "s_0")})
		for idOrName, wantID := range map[string]string{"s_0": "s_0", "one": "s_1", "unknown": ""} {
			got, found, err := db.FindSession(t.Context(), idOrName)
			if err != nil || got.ID != wantID || found != (wantID != "") {
				t.Errorf("FindSession(%q) = %q, %t, %v, want %q", idOrName, got.ID, found, err, wantID)
			}
		}
	})
}

func TestUsageIsTotalledForABoundedNumberOfModels(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		db := open()
		assert.NoError(t, putSession(t, db, store.Session{ID: "s_1", Created: noon}))
		usage := inject.Usage{Input: 1, Output: 2, CacheRead: 3, CacheWrite: 4}
		var records []filter.Record
		add := func(r filter.Record) {
			r.ID, r.Session, r.Time = int64(len(records)+1), cmp.Or(r.Session, "s_1"), noon
			records = append(records, r)
		}
		add(filter.Record{Usage: usage})
		add(filter.Record{Model: "refused"})
		add(filter.Record{Model: "running", Usage: usage, Open: true})
		add(filter.Record{Model: "m0", Usage: usage, Session: "s_expired"})
		want := map[string]inject.Usage{}
		for i := range filter.MaxUsageModels {
			add(filter.Record{Model: fmt.Sprint("m", i), Usage: usage})
			want[fmt.Sprint("m", i)] = usage
		}
		add(filter.Record{Model: "one-too-many", Usage: usage})
		add(filter.Record{Model: "m0", Usage: inject.Usage{Input: 10, Output: 10, CacheRead: 10, CacheWrite: 10, Estimated: true}})
		want["m0"] = inject.Usage{Input: 11, Output: 12, CacheRead: 13, CacheWrite: 14, Estimated: true}
		assert.NoError(t, db.PutRecords(t.Context(), records, nil))
		assert.Must(db.DeleteRecords(t.Context(), "s_1", time.Time{}))(t)
		assert.NoError(t, putSession(t, db, store.Session{ID: "s_1", Created: noon}))

		got := assert.Must(db.Sessions(t.Context()))(t)[0]
		wantEqual(t, got.UsageByModel, want)
		wantEqual(t, got.Usage.Input, filter.MaxUsageModels+12)
	})
}

func TestApplyStoresAllChangesOrNone(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		db := open()
		duplicate := newRule(t, "r_1", "s_1")
		assert.ErrorContains(t, putSession(t, db, store.Session{ID: "s_1"}, duplicate, duplicate), "UNIQUE")
		wantEqual(t, assert.Must(db.Sessions(t.Context()))(t), nil)
	})
}
