package supervisor_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// The resources that remain after a failed store, and those of a running sandbox.
var (
	allVolumes   = []string{"home", "repos", "start", "temp", "tools"}
	allResources = []string{"home", "relay", "repos", "sandbox", "start", "temp", "tools"}
)

func (f *fixture) sessionFolder() string { return filepath.Join(f.folder, f.run.Session.ID) }

func (f *fixture) wantNoFiles() {
	f.t.Helper()
	if _, err := os.Stat(f.sessionFolder()); !errors.Is(err, fs.ErrNotExist) {
		f.t.Errorf("the session's folder is still there: %v", err)
	}
}

func TestTearDownStoresWorkBeforeRemovingVolumes(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.writeVolume(sandbox.RoleHome, "a talk")
		if ended := assert.Must(f.finish())(f.t); ended.Ending != api.EndingExited || !ended.Kept {
			f.t.Errorf("got the session %+v", ended)
		}
		f.wantEvents("remove containers", "store changes", "store conversation", "remove volumes")
		f.wantResources()

		// The stored work is available even without an engine.
		f.engine.with(func(s *engineState) { s.down = true })
		f.wantChanges("work")
		conversation := assert.Must(f.Conversation(f.t.Context(), "shop"))(f.t)
		defer conversation.Close()
		if got := assert.Must(io.ReadAll(conversation))(f.t); string(got) != "a talk" {
			f.t.Errorf("got the conversation %q", got)
		}
	})
}

func TestShutdownStoresWork(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.Shutdown()
		f.wantEnding(api.EndingServeStopped)
		f.wantResources()
		f.wantChanges("work")

		_, err := f.Resume(f.t.Context(), "shop", f.plan, nil)
		assert.ErrorContains(f.t, err, "serve is stopping")
	})
}

func TestFailedStoreKeepsVolumesUntilReaperSucceeds(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("first")
		f.wantChanges("first")
		f.writeVolume(sandbox.RoleRepos, "second")
		f.engine.with(func(s *engineState) {
			s.errCollect = errors.New("no space left")
			s.volumes[f.run.Resources.Name("volume-of-a-service")] = &volume{installation: f.run.Resources.Installation}
		})

		_, err := f.finish()
		f.wantError(err, session.ErrConflict, "no space left", "stay in the volume "+f.run.Resources.Name(sandbox.RoleRepos))
		sleep(reapInterval)
		f.wantResources(allVolumes...)
		f.wantStaleChanges("first", "no space left")
		_, err = f.Resume(f.t.Context(), "shop", f.plan, nil)
		f.wantError(err, session.ErrConflict, "no space left")

		f.engine.with(func(s *engineState) { s.errCollect = nil })
		sleep(reapInterval)
		f.wantResources()
		f.wantChanges("second")
	})
}

func TestTearDownTouchesNothingOnAnotherEngine(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.engine.with(func(s *engineState) { s.id = "engine-2" })
		_, err := f.finish()
		f.wantError(err, session.ErrConflict, "another engine")
		f.wantEvents()

		f.engine.with(func(s *engineState) { s.id = "engine-1" })
		f.wantChanges("work")
	})
}

func TestLostReposVolumeKeepsLastStoredChanges(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.wantChanges("work")
		f.removeVolume(sandbox.RoleRepos)
		_, err := f.finish()
		f.wantError(err, session.ErrConflict, "removed by someone else")
		f.wantResources()
		f.wantChanges("work")
	})
}

func TestLostStartVolumeKeepsOtherVolumes(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.removeVolume(sandbox.RoleStart)
		_, err := f.finish()
		f.wantError(err, session.ErrConflict, "-start has gone")
		f.wantResources("home", "repos", "temp", "tools")
	})
}

func TestLostTempVolumeDoesNotPreventStoring(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.removeVolume(sandbox.RoleTemp)
		assert.Must(f.finish())(f.t)
		f.wantChanges("work")
	})
}

func TestReviewStoresNothing(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.plan.Review = true
		f.launch("work")
		f.sendHeartbeats(storeInterval, typing)
		assert.Must(f.finish())(f.t)
		f.wantEvents("remove containers", "remove volumes")
		f.wantNoFiles()
		_, err := f.StoredSandbox(f.t.Context(), "shop")
		f.wantError(err, session.ErrNotFound, "is a review")
	})
}

func TestFinishRemovesWhatWasBuiltAfterTheRunEnded(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.open()
		assert.NoError(f.t, f.sessions.End(f.t.Context(), "shop", api.EndingUser))
		f.AwaitRemoval(f.t.Context(), f.run.Session.ID)
		f.engine.build(f.run.Resources)
		if ended := assert.Must(f.finish())(f.t); ended.Ending != api.EndingUser || ended.Kept {
			f.t.Errorf("got the session %+v", ended)
		}
		f.wantResources()
		f.wantNoFiles()
	})
}

func TestRestartStoresWorkOfCrashedServe(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.crash()
		f.wantResources(allResources...)
		f.startSupervisor()
		f.wantEvents("remove containers", "store changes", "store conversation", "remove volumes")
		f.wantChanges("work")
	})
}

func TestRestartKeepsReposVolumeIfMetadataIsLost(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.crash()
		assert.NoError(f.t, os.RemoveAll(f.sessionFolder()))
		f.startSupervisor()
		f.wantResources("repos")

		assert.NoError(f.t, f.Discard(f.t.Context(), "shop", nil))
		sleep(reapInterval)
		f.wantResources()
	})
}

func TestReaperLeavesRunningSandboxAlone(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.sendHeartbeats(reapInterval, typing)
		f.wantResources(allResources...)
	})
}

func TestReaperLeavesOtherInstallationsAlone(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.crash()
		copied := filepath.Join(f.t.TempDir(), "copy")
		assert.NoError(f.t, os.CopyFS(copied, os.DirFS(f.folder)))
		f.folder = copied
		f.startSupervisor()
		f.wantResources(allResources...)
	})
}
