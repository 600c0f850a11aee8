package supervisor

import (
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
)

func newClock() *clock { return &clock{idle: 15 * time.Minute, turn: 2 * time.Hour} }

// run returns when a limit is reached or most has passed. Each second has the pulse that pulseAt gives.
func (c *clock) run(most time.Duration, pulseAt func(time.Duration) api.Heartbeat) (passed time.Duration, ending api.Ending) {
	for ; passed < most && ending == ""; passed += tick {
		c.pulse(pulseAt(passed))
		ending = c.advance(tick, true)
	}
	return passed, ending
}

func silent(time.Duration) api.Heartbeat   { return api.Heartbeat{} }
func printing(time.Duration) api.Heartbeat { return api.Heartbeat{Output: true} }

func TestWhichLimitEndsASandbox(t *testing.T) {
	for name, c := range map[string]struct {
		pulseAt func(time.Duration) api.Heartbeat
		after   time.Duration
		ending  api.Ending
	}{
		"nothing happens":    {silent, 15 * time.Minute, api.EndingIdle},
		"the agent works on": {printing, 2 * time.Hour, api.EndingTurn},
		"input starts a new turn": {
			func(at time.Duration) api.Heartbeat { return api.Heartbeat{Input: at == time.Hour, Output: true} }, 3 * time.Hour, api.EndingTurn,
		},
		"a pause is no part of a turn": {
			func(at time.Duration) api.Heartbeat { return api.Heartbeat{Output: at%(10*time.Minute) == 0} }, 5 * time.Hour, "",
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
		c.pulse(api.Heartbeat{})
		c.advance(tick, false)
	}
	if ending := c.advance(9*time.Hour, true); ending != "" || c.news().Near != "" {
		t.Errorf("got %q and %+v", ending, c.news())
	}
}

func TestASandboxWithNoPulseIsAbandoned(t *testing.T) {
	c, passed := newClock(), tick
	for c.advance(tick, false) != api.EndingAbandoned {
		passed += tick
	}
	if passed != pulsePatience {
		t.Errorf("it took %s", passed)
	}
}

func TestAWarningComesFiveMinutesAhead(t *testing.T) {
	for near, c := range map[api.Ending]struct {
		pulseAt func(time.Duration) api.Heartbeat
		after   time.Duration
	}{api.EndingIdle: {silent, 10 * time.Minute}, api.EndingTurn: {printing, 115 * time.Minute}} {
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
	if after, ending := c.run(time.Hour, silent); after != c.idle || ending != api.EndingIdle {
		t.Errorf("got %q after %s", ending, after)
	}
}
