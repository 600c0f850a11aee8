package store_test

import (
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// An openFunc opens one test's database. Each call gives the same data, so a test can close the
// database and open it again.
type openFunc func() store.Database

// implementations are the stores that this package's tests run against. Each function prepares an empty one.
var implementations = map[string]func(t *testing.T) openFunc{
	"sqlite": func(t *testing.T) openFunc {
		folder := t.TempDir()
		path := filepath.Join(folder, "odd #name %41?.db") // The name has characters that are special in a URL.
		return func() store.Database {
			db := assert.Must(sqlite.Open(t.Context(), path, diskreserve.New(folder)))(t)
			t.Cleanup(func() { assert.NoError(t, db.Close()) })
			return db
		}
	},
}

func forEachImplementation(t *testing.T, test func(t *testing.T, open openFunc)) {
	for name, prepare := range implementations {
		t.Run(name, func(t *testing.T) { test(t, prepare(t)) })
	}
}

var noon = time.Date(2030, 1, 1, 12, 0, 0, 1000, time.UTC)

func putSession(t *testing.T, db store.SessionStore, session store.Session, rules ...store.Rule) error {
	changes := []store.Change{{Session: &session}}
	for _, rule := range rules {
		changes = append(changes, store.Change{Rule: &rule})
	}
	return db.Apply(t.Context(), store.Ordinary, changes...)
}

func newRule(t *testing.T, id, sessionID string) store.Rule {
	rule := assert.Must(allowlist.ParseRule("*.a.test:22"))(t)
	return store.Rule{ID: id, SessionID: sessionID, Action: allowlist.Deny, Rule: rule, Source: "api", Created: noon}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(allowlist.Rule{}, netip.AddrPort{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
