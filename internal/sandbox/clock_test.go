package sandbox

import (
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/server/session"
)

func newClock() *clock { return &clock{idle: 15 * time.Minute, turn: 2 * time.Hour} }

// run returns when a limit is reached or most has passed. Each second has the pulse that pulseAt gives.
func (c *clock) run(most time.Duration, pulseAt func(time.Duration) Pulse) (passed time.Duration, ending session.Ending) {
	for ; passed < most && ending == ""; passed += tick {
		c.pulse(pulseAt(passed))
		ending = c.advance(tick, true)
	}
	return passed, ending
}

func silent(time.Duration) Pulse   { return Pulse{} }
func printing(time.Duration) Pulse { return Pulse{Output: true} }

func TestWhichLimitEndsASandbox(t *testing.T) {
	for name, c := range map[string]struct {
		pulseAt func(time.Duration) Pulse
		after   time.Duration
		ending  session.Ending
	}{
		"nothing happens":    {silent, 15 * time.Minute, session.Idle},
		"the agent works on": {printing, 2 * time.Hour, session.LongTurn},
		"input starts a new turn": {
			func(at time.Duration) Pulse { return Pulse{Input: at == time.Hour, Output: true} }, 3 * time.Hour, session.LongTurn,
		},
		"a pause is no part of a turn": {
			func(at time.Duration) Pulse { return Pulse{Output: at%(10*time.Minute) == 0} }, 5 * time.Hour, "",
		},
	} {
		if after, ending := newClock().run(5*time.Hour, c.pulseAt); after != c.after || ending != c.ending {
			t.Errorf("%s: got %q after %s, want %q after %s", name, ending, after, c.ending, c.after)
		}
	}
}

func TestSleepAndStartingDoNotCount(t *testing.T) {
	c := newClock()
	for range 3600 {
		c.pulse(Pulse{})
		c.advance(tick, false)
	}
	if ending := c.advance(9*time.Hour, true); ending != "" || c.news().Near != "" {
		t.Errorf("got %q and %+v", ending, c.news())
	}
}

func TestASandboxWithNoPulseIsAbandoned(t *testing.T) {
	c, passed := newClock(), tick
	for c.advance(tick, false) != session.Abandoned {
		passed += tick
	}
	if passed != pulsePatience {
		t.Errorf("it took %s", passed)
	}
}

func TestAWarningComesFiveMinutesAhead(t *testing.T) {
	for near, c := range map[session.Ending]struct {
		pulseAt func(time.Duration) Pulse
		after   time.Duration
	}{session.Idle: {silent, 10 * time.Minute}, session.LongTurn: {printing, 115 * time.Minute}} {
		clock := newClock()
		if clock.run(c.after-tick, c.pulseAt); clock.news().Near != "" {
			t.Errorf("%s: warned early: %+v", near, clock.news())
		}
		if clock.run(tick, c.pulseAt); clock.news().Near != near || clock.news().Left != duration.Duration(5*time.Minute) {
			t.Errorf("%s: got %+v", near, clock.news())
		}
	}
}

func TestABusyProcessorIsWaitedForAndCounts(t *testing.T) {
	c := newClock()
	if c.run(lookEvery-tick, silent); c.startLook() {
		t.Error("it looked early")
	}
	if c.run(tick, silent); !c.startLook() {
		t.Fatal("it did not look")
	}
	if _, ending := c.run(time.Hour, silent); ending != "" {
		t.Errorf("it ended as %s during the look", ending)
	}
	c.endLook(true)
	if after, ending := c.run(time.Hour, silent); after != c.idle || ending != session.Idle {
		t.Errorf("got %q after %s", ending, after)
	}
}
