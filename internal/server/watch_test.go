//go:build unix

package server_test

import (
	"errors"
	"net/http"
	"os"
	"testing"

	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestServeStopsWhenItsStateIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(ts *testServer) error
		want   string
	}{
		"a deleted folder": {func(ts *testServer) error { return os.RemoveAll(ts.path("state")) }, "was deleted"},
		"a replaced folder": {func(ts *testServer) error {
			return errors.Join(os.Rename(ts.path("state"), ts.path("moved")), os.CopyFS(ts.path("state"), os.DirFS(ts.path("moved"))))
		}, "deleted or replaced"},
		"a deleted database": {func(ts *testServer) error { return os.Remove(ts.path("state", "sandstile.db")) }, "sandstile.db was deleted"},
		"a deleted log":      {func(ts *testServer) error { return os.Remove(ts.path("state", "sandstile.db-wal")) }, "sandstile.db-wal was deleted"},
		"a replaced database": {func(ts *testServer) error {
			ts.writeFile("backup", ts.callAPI("GET /v1/backup", "").want(http.StatusOK).body)
			return os.Rename(ts.path("backup"), ts.path("state", "sandstile.db"))
		}, "sandstile.db was replaced"},
		"an overwritten database": {func(ts *testServer) error {
			older, err := os.ReadFile("testdata/formats/0002/state/sandstile.db")
			return errors.Join(err, os.WriteFile(ts.path("state", "sandstile.db"), older, 0o600))
		}, "was overwritten"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ts := newTestServer(t).start("allow: [a.test]")
			cut := ts.sandbox("default").startDownload("a.test")
			assert.NoError(t, c.damage(ts))
			assert.ErrorContains(t, assert.Receive(t, "the reason", ts.server.StopRequested()), c.want, "serve has stopped")
			_ = ts.stopWithError() // Whether the last records can be written depends on the damage.
			assert.Receive(t, "the cut", cut)
		})
	}
}

func TestBackupMovedOverTheOpenDatabaseStaysIntact(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.writeFile("backup", ts.callAPI("GET /v1/backup", "").want(http.StatusOK).body)
	ts.callAPI("POST /v1/rules", `{"rule":"later.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	assert.NoError(t, os.Rename(ts.path("backup"), ts.path("state", "sandstile.db")))
	assert.ErrorContains(t, assert.Receive(t, "the reason", ts.server.StopRequested()), "was replaced")
	ts.stop()

	ts.start("").wantRules()
	ts.stop()
	assert.NoError(t, sqlite.Check(t.Context(), ts.path("state", "sandstile.db")))
}
