package disk

import (
	"testing"
	"time"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// A simulation is an hour of one sandbox with a limit of 20 GiB. Rates are in bytes per second.
type simulation struct {
	free, used       int64
	rate             int64 // of the sandbox's writing
	hiddenRate       int64 // of the sandbox's writing that no measurement sees
	otherRate        int64 // of somebody else's writing
	otherStopsAt     int64 // the free space at which that stops
	measurementFails bool

	// These are the results.
	lastAction                        Action
	measurements, pauses, warnedTicks int
}

// run allows two seconds for a measurement, and 300 ms for a pause or a stop to take effect.
func (s *simulation) run() {
	const tick, measurementTicks, delayTicks = 100 * time.Millisecond, 20, 3
	tracker, now := Tracker{Limit: 20 * gib}, time.Unix(1e9, 0)
	advance := func(ticks int, paused bool) {
		for range ticks {
			if !paused {
				s.used += s.rate / 10
				s.free -= (s.rate + s.hiddenRate) / 10
			}
			if s.free > s.otherStopsAt {
				s.free -= s.otherRate / 10
			}
			now = now.Add(tick)
			tracker.Observe(now, FreeSpace{s.free, 0, s.free, 0})
		}
	}
	endMeasurement := func(action Action, used int64) {
		if s.measurementFails {
			used = tracker.Estimate()
		}
		s.lastAction = tracker.EndMeasurement(now, action, used)
	}

	advance(1, true)
	end := now.Add(time.Hour)
	var ticksLeft int     // of the measurement that is running
	var usedHalfway int64 // through that measurement
	for now.Before(end) && s.lastAction == Continue {
		advance(1, false)
		if tracker.Warning() != (Warning{}) {
			s.warnedTicks++
		}
		switch action := tracker.NextAction(now); {
		case action == StopAtFullDisk:
			s.lastAction = action
		case action == PauseAndMeasure:
			s.pauses++
			ticksLeft = 0
			advance(delayTicks, false)
			tracker.BeginMeasurement()
			advance(measurementTicks, true)
			endMeasurement(action, s.used)
			if s.lastAction != Continue {
				return // The sandbox is paused already, so it writes no more.
			}
		case ticksLeft > 0:
			ticksLeft--
			if ticksLeft == measurementTicks/2 {
				usedHalfway = s.used
			}
			if ticksLeft == 0 {
				endMeasurement(MeasureNow, usedHalfway)
			}
		case action == MeasureNow:
			s.measurements++
			ticksLeft = measurementTicks
			tracker.BeginMeasurement()
		}
	}
	if s.lastAction != Continue {
		advance(delayTicks, false)
	}
}

func TestWhenASandboxIsMeasuredAndStopped(t *testing.T) {
	for name, c := range map[string]struct {
		simulation
		want Action
		ok   func(simulation) bool
	}{
		"an idle sandbox is measured once": {
			simulation{free: 500 * gib, used: gib}, Continue,
			func(s simulation) bool { return s.measurements == 1 && s.warnedTicks == 0 },
		},
		"a working sandbox is seldom measured": {
			simulation{free: 500 * gib, rate: mib}, Continue,
			func(s simulation) bool { return s.measurements <= 7 && s.warnedTicks == 0 },
		},
		"a slow writer is warned before its limit": {
			simulation{free: 500 * gib, rate: 10 * mib}, StopAtLimit,
			func(s simulation) bool { return s.warnedTicks > 2000 && s.used < 20*gib+300*mib },
		},
		"a fast writer gets little past its limit": {
			simulation{free: 500 * gib, rate: gib}, StopAtLimit,
			func(s simulation) bool { return s.used < 24*gib },
		},
		"a sandbox that starts over its limit is stopped": {
			simulation{free: 500 * gib, used: 21 * gib}, StopAtLimit,
			func(s simulation) bool { return s.measurements == 1 },
		},
		"the limit holds when measurements fail": {
			simulation{free: 500 * gib, rate: 100 * mib, measurementFails: true}, StopAtLimit,
			func(s simulation) bool { return s.used < 21*gib },
		},
		"a fast writer leaves the reserve free": {
			simulation{free: 10 * gib, rate: 2 * gib}, StopAtFullDisk,
			func(s simulation) bool { return s.free > gib },
		},
		"a fast writer does not fill a nearly full disk": {
			simulation{free: gib, rate: gib}, StopAtFullDisk,
			func(s simulation) bool { return s.free > 0 },
		},
		"a slow writer may use most of a disk": {
			simulation{free: 10 * gib, rate: 10 * mib}, StopAtFullDisk,
			func(s simulation) bool { return s.used > 8*gib && s.warnedTicks > 0 },
		},
		"hidden writing does not fill the disk": {
			simulation{free: 100 * gib, hiddenRate: 100 * mib}, StopAtFullDisk,
			func(s simulation) bool { return s.free > 0 },
		},
		"another writer is not blamed on the sandbox": {
			simulation{free: 100 * gib, used: 5 * gib, otherRate: 100 * mib, otherStopsAt: 900 * mib}, Continue,
			func(s simulation) bool { return s.pauses == 1 },
		},
		"a small disk alone is no reason to pause": {
			simulation{free: 200 * mib, used: gib}, Continue,
			func(s simulation) bool { return s.pauses == 0 && s.warnedTicks == 0 },
		},
	} {
		c.run()
		if c.lastAction != c.want || !c.ok(c.simulation) {
			t.Errorf("%s: got %+v, want the action %d", name, c.simulation, c.want)
		}
	}
}

func TestWarningEndsWhenSpaceIsFreed(t *testing.T) {
	tracker, now := Tracker{Limit: 10 * gib}, time.Unix(1e9, 0)
	tracker.Observe(now, FreeSpace{100 * gib})
	for _, c := range []struct{ used, wantWarned int64 }{{9 * gib, 9 * gib}, {gib, 0}} {
		tracker.Observe(now, FreeSpace{100*gib - c.used})
		if tracker.NextAction(now) != MeasureNow {
			t.Fatalf("at %d bytes it does not ask for a measurement", c.used)
		}
		tracker.BeginMeasurement()
		tracker.EndMeasurement(now, MeasureNow, c.used)
		if got := tracker.Warning(); got.Used != c.wantWarned {
			t.Errorf("at %d bytes the warning is %+v", c.used, got)
		}
	}
}
