package store_test

import (
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestSessionsAndRulesSurviveReopening(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		session := store.Session{
			ID: "s_1", Name: "one", Kind: "proxy", FromConfig: true, KeepsInspect: true, Hold: new(time.Second), Password: "password", Created: noon,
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

func TestApplyStoresAllChangesOrNone(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		db := open()
		duplicate := newRule(t, "r_1", "s_1")
		assert.ErrorContains(t, putSession(t, db, store.Session{ID: "s_1"}, duplicate, duplicate), "UNIQUE")
		wantEqual(t, assert.Must(db.Sessions(t.Context()))(t), nil)
	})
}
