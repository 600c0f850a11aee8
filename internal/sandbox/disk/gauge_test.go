package disk

import (
	"testing"
	"time"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// A trial is an hour of one sandbox on a disk. Speeds are in bytes a second.
type trial struct {
	free, used           int64
	own, hidden, another int64 // how fast it writes, how fast it does so unseen, and how fast someone else does
	anotherStopsAt       int64 // of free space
	fails                bool  // no measurement works

	end                          Step
	measurements, pauses, warned int
}

// run takes two seconds for a measurement, and 300 ms for a pause or a stop to take hold.
func (d *trial) run() {
	const tick, slow, delay = 100 * time.Millisecond, 20, 3
	g, now := Gauge{Limit: 20 * gib}, time.Unix(1e9, 0)
	write := func(ticks int, paused bool) {
		for range ticks {
			if !paused {
				d.used, d.free = d.used+d.own/10, d.free-(d.own+d.hidden)/10
			}
			if d.free > d.anotherStopsAt {
				d.free -= d.another / 10
			}
			now = now.Add(tick)
			g.Read(now, Free{d.free, 0, d.free, 0})
		}
	}
	write(1, true)
	var sample int64
	for left, until := 0, now.Add(time.Hour); now.Before(until) && d.end == GoOn; {
		write(1, false)
		if g.Warning() != (Warning{}) {
			d.warned++
		}
		result := func(used int64) int64 { return map[bool]int64{false: used, true: g.Guess()}[d.fails] }
		switch step := g.Next(now); {
		case step == StopAtFullDisk:
			d.end = step
		case step == PauseAndMeasure:
			d.pauses, left = d.pauses+1, 0
			write(delay, false)
			g.Measuring()
			write(slow, true)
			if d.end = g.Measured(now, step, result(d.used)); d.end != GoOn {
				return
			}
		case left > 0:
			if left--; left == slow/2 {
				sample = d.used
			} else if left == 0 {
				d.end = g.Measured(now, MeasureNow, result(sample))
			}
		case step == MeasureNow:
			d.measurements, left = d.measurements+1, slow
			g.Measuring()
		}
	}
	if d.end != GoOn {
		write(delay, false)
	}
}

func TestWhenASandboxIsMeasuredAndStopped(t *testing.T) {
	for name, c := range map[string]struct {
		trial
		want Step
		ok   func(trial) bool
	}{
		"an idle one is measured once":    {trial{free: 500 * gib, used: gib}, GoOn, func(d trial) bool { return d.measurements == 1 && d.warned == 0 }},
		"a working one seldom":            {trial{free: 500 * gib, own: mib}, GoOn, func(d trial) bool { return d.measurements <= 7 && d.warned == 0 }},
		"a slow writer is warned":         {trial{free: 500 * gib, own: 10 * mib}, StopAtLimit, func(d trial) bool { return d.warned > 2000 && d.used < 20*gib+300*mib }},
		"a fast one gets little further":  {trial{free: 500 * gib, own: gib}, StopAtLimit, func(d trial) bool { return d.used < 24*gib }},
		"one that began over its limit":   {trial{free: 500 * gib, used: 21 * gib}, StopAtLimit, func(d trial) bool { return d.measurements == 1 }},
		"one that cannot be measured":     {trial{free: 500 * gib, own: 100 * mib, fails: true}, StopAtLimit, func(d trial) bool { return d.used < 21*gib }},
		"a fast one leaves room":          {trial{free: 10 * gib, own: 2 * gib}, StopAtFullDisk, func(d trial) bool { return d.free > gib }},
		"also on a nearly full disk":      {trial{free: gib, own: gib}, StopAtFullDisk, func(d trial) bool { return d.free > 0 }},
		"a slow one uses most of a disk":  {trial{free: 10 * gib, own: 10 * mib}, StopAtFullDisk, func(d trial) bool { return d.used > 8*gib && d.warned > 0 }},
		"hiding does not fill the disk":   {trial{free: 100 * gib, hidden: 100 * mib}, StopAtFullDisk, func(d trial) bool { return d.free > 0 }},
		"another's writing is not its":    {trial{free: 100 * gib, used: 5 * gib, another: 100 * mib, anotherStopsAt: 900 * mib}, GoOn, func(d trial) bool { return d.pauses == 1 }},
		"a small disk is no reason alone": {trial{free: 200 * mib, used: gib}, GoOn, func(d trial) bool { return d.pauses == 0 && d.warned == 0 }},
	} {
		if c.run(); c.end != c.want || !c.ok(c.trial) {
			t.Errorf("%s: got %+v, want the step %d", name, c.trial, c.want)
		}
	}
}

func TestAWarningEndsWhenSpaceIsFreed(t *testing.T) {
	g, now := Gauge{Limit: 10 * gib}, time.Unix(1e9, 0)
	g.Read(now, Free{100 * gib})
	for _, used := range []int64{9 * gib, gib} {
		if g.Read(now, Free{100*gib - used}); g.Next(now) != MeasureNow {
			t.Fatalf("at %d bytes it does not ask for a measurement", used)
		}
		g.Measuring()
		if g.Measured(now, MeasureNow, used); (g.Warning().Used == used) != (used > 8*gib) {
			t.Errorf("at %d bytes the warning is %+v", used, g.Warning())
		}
	}
}
