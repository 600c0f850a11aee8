package supervisor_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestStartConnectsSandboxToFilterAsItsSession(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("")
		if got := assert.Must(io.ReadAll(f.engine.proxyPort.dial()))(f.t); string(got) != "shop" {
			f.t.Errorf("the filter saw the session %q", got)
		}
		f.wantError(f.start(), session.ErrConflict, "was started before")
	})
}

func TestOpenRefusesBadPlan(t *testing.T) {
	runFixture(t, func(f *fixture) {
		noImage, otherEngine := f.plan, f.plan
		noImage.Settings.Image = ""
		otherEngine.EngineID = "engine-2"

		_, err := f.Open(f.t.Context(), api.SessionSpec{Name: "shop"}, noImage)
		f.wantError(err, session.ErrInvalid, "needs an image")
		_, err = f.Open(f.t.Context(), api.SessionSpec{Name: "shop"}, otherEngine)
		f.wantError(err, session.ErrConflict, "another engine")
	})
}

func TestStartFailsWithoutVolumes(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.open()
		f.wantError(f.start(), session.ErrConflict, "cannot find the sandbox's volumes")
	})
}

func TestStartReportsRelayError(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.open()
		f.engine.build(f.run.Resources)
		f.engine.with(func(s *engineState) { s.errRelay = errors.New("exec format error") })
		f.wantError(f.start(), session.ErrConflict, "cannot start the sandbox's relay: exec format error")
	})
}

func TestRunEndsWhenRelayExits(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.engine.with(func(s *engineState) { s.stopRelay() })
		f.wantEnding(api.EndingFailed)
		f.wantChanges("work")
	})
}

func TestRunEndsWhenHeartbeatsStop(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.sendHeartbeats(time.Minute, printing)
		sleep(19 * time.Second)
		f.wantEnding("")
		sleep(time.Second)
		f.wantEnding(api.EndingAbandoned)
		f.wantResources()
		f.wantChanges("work")
	})
}

func TestRunEndsWithItsSession(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		assert.NoError(f.t, f.sessions.End(f.t.Context(), "shop", api.EndingUser))
		f.AwaitRemoval(f.t.Context(), f.run.Session.ID)
		f.wantResources()
		if status := f.sendHeartbeats(time.Second, silent); status.Ending != api.EndingUser {
			f.t.Errorf("the command was told %+v", status)
		}
		f.wantError(f.start(), session.ErrConflict, "a user asked for that")
		f.wantChanges("work")
	})
}

func TestIdleLimit(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		status := f.sendHeartbeats(idleLimit-10*time.Second, silent)
		if status.NearLimit != api.EndingIdle || time.Duration(status.TimeLeft) != 10*time.Second {
			f.t.Errorf("got the status %+v, want a warning of the idle limit", status)
		}
		f.wantEnding("")
		f.sendHeartbeats(12*time.Second, silent)
		f.wantEnding(api.EndingIdle)
		f.wantChanges("work")
	})
}

func TestBuildingDoesNotCountAsIdle(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.open()
		f.sendHeartbeats(2*idleLimit, silent)
		f.wantEnding("")
	})
}

func TestBusyCPUCountsAsActivity(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("")
		f.engine.with(func(s *engineState) { s.cpuPercent = 50 })
		f.sendHeartbeats(2*idleLimit, silent)
		f.wantEnding("")
		f.engine.with(func(s *engineState) { s.cpuPercent = 1 })
		f.sendHeartbeats(2*idleLimit, silent)
		f.wantEnding(api.EndingIdle)
	})
}

func TestNetworkTrafficCountsAsActivity(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("")
		for range 3 {
			f.sendHeartbeats(idleLimit/2, silent)
			assert.Must(io.ReadAll(f.engine.proxyPort.dial()))(f.t)
		}
		f.wantEnding("")
	})
}

func TestTurnLimitRestartsOnInput(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		if status := f.sendHeartbeats(turnLimit-time.Minute, printing); status.NearLimit != api.EndingTurn {
			f.t.Errorf("got the status %+v, want a warning of the turn limit", status)
		}
		f.sendHeartbeats(time.Second, typing)
		f.sendHeartbeats(turnLimit-time.Second, printing)
		f.wantEnding("")
		f.sendHeartbeats(time.Second, printing)
		f.wantEnding(api.EndingTurn)
		f.wantChanges("work")
	})
}

func TestChangesAreStoredPeriodically(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.sendHeartbeats(storeInterval-time.Second, typing)
		f.wantEvents()
		for range 2 {
			f.sendHeartbeats(storeInterval, typing)
			f.wantEvents("store changes", "store conversation")
		}
		if stored := assert.Must(f.StoredSandbox(f.t.Context(), "shop"))(f.t).Stored; time.Since(stored) > storeInterval {
			f.t.Errorf("the changes were last stored %s ago", time.Since(stored))
		}
	})
}

func TestChangesOfRunningSandboxAreFreshOrMarkedStale(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("first")
		f.wantChanges("first")

		f.writeVolume(sandbox.RoleRepos, "second")
		f.engine.with(func(s *engineState) { s.truncateWork = true })
		f.wantStaleChanges("first", "cut short")
		f.sendHeartbeats(storeInterval, typing) // The periodic store fails too, and the run goes on.
		f.wantEnding("")

		f.engine.with(func(s *engineState) { s.truncateWork = false })
		f.wantChanges("second")
	})
}

func TestDiskLimit(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("work")
		f.fillDisk(diskLimit/10*9, 0)
		if status := f.sendHeartbeats(time.Second, printing); status.Disk.Used != diskLimit/10*9 || status.Ending != "" {
			f.t.Errorf("got the status %+v, want a warning of the disk limit", status)
		}

		f.fillDisk(diskLimit+1, 0)
		f.wantEnding(api.EndingDisk)
		f.wantEvents("pause", "remove containers", "store changes", "store conversation", "remove volumes")
		f.engine.with(func(s *engineState) {
			if s.sizeLimit != fmt.Sprint(diskLimit/4) {
				f.t.Errorf("up to %s bytes of changes were stored, want a quarter of the disk limit", s.sizeLimit)
			}
		})
	})
}

func TestDiskLimitHoldsWhenMeasuringFails(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("")
		f.engine.with(func(s *engineState) { s.errMeasure = errors.New("no such image") })
		f.fillDisk(0, diskLimit+1)
		f.wantEnding(api.EndingDisk)
	})
}

func TestSandboxThatFillsDiskIsStopped(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.plan.Settings.Disk = 2 * freeAtStart
		f.launch("")
		f.fillDisk(freeAtStart-gib/2, 0)
		f.wantEnding(api.EndingDiskFull)
	})
}

func TestSandboxContinuesWhenOthersFillDisk(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.launch("")
		f.fillDisk(0, freeAtStart-gib/2)
		status := f.sendHeartbeats(time.Minute, printing)
		if status.Disk.Free != gib/2 || status.Ending != "" {
			f.t.Errorf("got the status %+v, want a warning of the full disk", status)
		}
		f.wantEvents("pause", "unpause")
	})
}

func TestRunEndsWhenDiskCannotBeWatched(t *testing.T) {
	runFixture(t, func(f *fixture) {
		f.engine.with(func(s *engineState) { s.errWatch = errors.New("exec failed") })
		f.launch("")
		f.sendHeartbeats(2*time.Second, printing)
		f.wantEnding("")
		f.sendHeartbeats(time.Second, printing)
		f.wantEnding(api.EndingFailed)
	})
}
