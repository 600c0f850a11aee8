package supervisor_test

import (
	"errors"
	"io"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func (f *fixture) wantStoredImage(want string) {
	f.t.Helper()
	if got := assert.Must(f.StoredSandbox(f.t.Context(), "shop"))(f.t).Plan.Settings.Image; got != want {
		f.t.Errorf("the stored plan has the image %q, want %q", got, want)
	}
}

func TestResumeBeginsAnotherRun(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("first")
		_, err := f.Resume(f.t.Context(), "shop", f.plan, nil)
		f.wantError(err, session.ErrConflict, "still running")
		assert.Must(f.finish())(f.t)

		firstRun := f.run
		f.plan.Settings.Image = "newer"
		f.resume("second")
		f.wantStoredImage("newer")

		// The command of the first run can neither keep the second alive nor end it.
		status := assert.Must(f.Heartbeat(f.t.Context(), "shop", firstRun.ID, typing))(f.t)
		if status.Ending != api.EndingAbandoned {
			f.t.Errorf("the first run has the status %+v", status)
		}
		assert.Must(f.Finish(f.t.Context(), "shop", firstRun.ID, api.EndingExited))(f.t)
		f.wantEnding("")
		f.wantResources(allResources...)

		assert.Must(f.finish())(f.t)
		f.wantChanges("second")
	})
}

func TestResumeThatNeverStartsKeepsChangesAndPlan(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		assert.Must(f.finish())(f.t)

		f.plan.Settings.Image = "broken"
		f.run = assert.Must(f.Resume(f.t.Context(), "shop", f.plan, nil))(f.t)
		f.engine.build(f.run.Resources) // The new volumes are still empty.
		f.wantChanges("work")
		assert.Must(f.finish())(f.t)
		f.wantResources()
		f.wantChanges("work")
		f.wantStoredImage("tools")
	})
}

func TestFileThatCannotBeStoredKeepsItsVolumeUntilDiscard(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.engine.with(func(s *engineState) { s.leftOut = []archive.LeftOut{{Path: "/home/agent/huge", Why: archive.TooLarge}} })
		assert.Must(f.finish())(f.t)
		sleep(reapInterval)
		f.wantResources("home")

		f.engine.with(func(s *engineState) { s.leftOut = nil })
		f.resume("more work")
		f.wantResources("home", "home.1", "relay", "repos.1", "sandbox", "start", "temp.1", "tools")
		assert.Must(f.finish())(f.t)
		f.wantResources("home")
		leftOut := assert.Must(f.StoredSandbox(f.t.Context(), "shop"))(f.t).LeftOut
		if len(leftOut) != 1 || leftOut[0].Volume != "sandstile-aaaaaaaaaaaa-home" {
			f.t.Errorf("got the left-out files %+v", leftOut)
		}

		assert.NoError(f.t, f.Discard(f.t.Context(), "shop", nil))
		f.wantResources()
	})
}

func TestDiscardEndsRunAndDeletesEverything(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		assert.NoError(f.t, f.Discard(f.t.Context(), "shop", nil))
		f.wantEnding(api.EndingUser)
		f.wantResources()
		f.wantNoFiles()
		_, err := f.Resume(f.t.Context(), "shop", f.plan, nil)
		f.wantError(err, session.ErrNotFound, "nothing is kept")
	})
}

func TestDiscardKeepsWorkThatIsNotConfirmed(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("last-minute work")
		errRefused := errors.New("the work has changed")
		err := f.Discard(f.t.Context(), "shop", func(changes io.Reader, stale error) error {
			if got := readPatch(f.t, changes); got != "last-minute work" || stale != nil {
				f.t.Errorf("was asked about the changes %q (stale: %v)", got, stale)
			}
			return errRefused
		})
		f.wantError(err, errRefused)
		f.wantChanges("last-minute work")
	})
}

func TestDiscardRemovesVolumesThatCannotBeStored(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.engine.with(func(s *engineState) { s.errCollect = errors.New("no space left") })
		assert.NoError(f.t, f.Discard(f.t.Context(), "shop", nil))
		f.wantResources()
		f.wantNoFiles()
	})
}
