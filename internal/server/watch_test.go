//go:build unix

package server_test

import (
	"errors"
	"net/http"
	"os"
	"testing"

	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestServeStopsWhenItsStateIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(r *rig) error
		want string
	}{
		"a deleted folder": {func(r *rig) error { return os.RemoveAll(r.path("state")) }, "was deleted"},
		"a replaced folder": {func(r *rig) error {
			return errors.Join(os.Rename(r.path("state"), r.path("moved")), os.CopyFS(r.path("state"), os.DirFS(r.path("moved"))))
		}, "deleted or replaced"},
		"a deleted database": {func(r *rig) error { return os.Remove(r.path("state", "sandstile.db")) }, "sandstile.db was deleted"},
		"a deleted log":      {func(r *rig) error { return os.Remove(r.path("state", "sandstile.db-wal")) }, "sandstile.db-wal was deleted"},
		"a replaced database": {func(r *rig) error {
			r.write("backup", r.call("GET /v1/backup", "").want(http.StatusOK).body)
			return os.Rename(r.path("backup"), r.path("state", "sandstile.db"))
		}, "sandstile.db was replaced"},
		"an overwritten database": {func(r *rig) error {
			older, err := os.ReadFile("testdata/formats/0002/state/sandstile.db")
			return errors.Join(err, os.WriteFile(r.path("state", "sandstile.db"), older, 0o600))
		}, "was overwritten"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).start("allow: [a.test]")
			cut := r.sandbox("default").download("a.test")
			testnet.Check(t, c.harm(r))
			testnet.WantError(t, testnet.Receive(t, "the reason", r.daemon.MustStop()), c.want, "serve has stopped")
			_ = r.stopWithError() // whether the last records can be written depends on the harm
			testnet.Receive(t, "the cut", cut)
		})
	}
}

func TestABackupThatWasMovedInUnderARunningServeStaysAsItWas(t *testing.T) {
	r := newRig(t).start("")
	r.write("backup", r.call("GET /v1/backup", "").want(http.StatusOK).body)
	r.call("POST /v1/rules", `{"rule":"later.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	testnet.Check(t, os.Rename(r.path("backup"), r.path("state", "sandstile.db")))
	testnet.WantError(t, testnet.Receive(t, "the reason", r.daemon.MustStop()), "was replaced")
	r.stop()

	r.start("").wantRules()
	r.stop()
	testnet.Check(t, sqlite.Check(t.Context(), r.path("state", "sandstile.db")))
}
