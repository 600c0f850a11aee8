package supervisor

import (
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
)

func newClock() *activityClock {
	return &activityClock{idleLimit: 15 * time.Minute, turnLimit: 2 * time.Hour}
}

// A heartbeatFunc returns the heartbeat that the command sends after the elapsed time.
type heartbeatFunc func(elapsed time.Duration) api.Heartbeat

func noActivity(time.Duration) api.Heartbeat   { return api.Heartbeat{} }
func steadyOutput(time.Duration) api.Heartbeat { return api.Heartbeat{Output: true} }

// runClock advances c, with a heartbeat at each tick, until it reaches a limit or d has passed.
func runClock(c *activityClock, d time.Duration, heartbeat heartbeatFunc) (elapsed time.Duration, ending api.Ending) {
	for ; elapsed < d && ending == ""; elapsed += tickInterval {
		c.noteHeartbeat(heartbeat(elapsed))
		ending = c.advance(tickInterval, true)
	}
	return elapsed, ending
}

func TestClockReachesIdleAndTurnLimits(t *testing.T) {
	inputAfterAnHour := func(elapsed time.Duration) api.Heartbeat {
		return api.Heartbeat{Input: elapsed == time.Hour, Output: true}
	}
	rareOutput := func(elapsed time.Duration) api.Heartbeat {
		return api.Heartbeat{Output: elapsed%(10*time.Minute) == 0}
	}
	for name, c := range map[string]struct {
		heartbeat heartbeatFunc
		after     time.Duration
		ending    api.Ending
	}{
		"nothing happens":                        {noActivity, 15 * time.Minute, api.EndingIdle},
		"the agent keeps working":                {steadyOutput, 2 * time.Hour, api.EndingTurn},
		"input starts a new turn":                {inputAfterAnHour, 3 * time.Hour, api.EndingTurn},
		"long pauses do not count toward a turn": {rareOutput, 5 * time.Hour, ""},
	} {
		after, ending := runClock(newClock(), 5*time.Hour, c.heartbeat)
		if after != c.after || ending != c.ending {
			t.Errorf("%s: got %q after %s, want %q after %s", name, ending, after, c.ending, c.after)
		}
	}
}

func TestClockIgnoresStartupAndComputerSleep(t *testing.T) {
	c := newClock()
	for range 3600 {
		c.noteHeartbeat(api.Heartbeat{})
		c.advance(tickInterval, false)
	}
	if ending := c.advance(9*time.Hour, true); ending != "" || c.status().NearLimit != "" {
		t.Errorf("got %q and %+v", ending, c.status())
	}
}

func TestClockTimesOutWithoutHeartbeats(t *testing.T) {
	c, elapsed := newClock(), tickInterval
	for c.advance(tickInterval, false) != api.EndingAbandoned {
		elapsed += tickInterval
	}
	if elapsed != heartbeatTimeout {
		t.Errorf("it took %s, want %s", elapsed, heartbeatTimeout)
	}
}

func TestClockWarnsFiveMinutesBeforeALimit(t *testing.T) {
	for limit, c := range map[api.Ending]struct {
		heartbeat heartbeatFunc
		after     time.Duration
	}{
		api.EndingIdle: {noActivity, 10 * time.Minute},
		api.EndingTurn: {steadyOutput, 115 * time.Minute},
	} {
		clock := newClock()
		runClock(clock, c.after-tickInterval, c.heartbeat)
		if status := clock.status(); status.NearLimit != "" {
			t.Errorf("%s: warned early: %+v", limit, status)
		}
		runClock(clock, tickInterval, c.heartbeat)
		if status := clock.status(); status.NearLimit != limit || status.TimeLeft != duration.Duration(5*time.Minute) {
			t.Errorf("%s: got %+v", limit, status)
		}
	}
}

func TestClockWaitsForCPUCheckAndCountsBusyCPU(t *testing.T) {
	c := newClock()
	runClock(c, cpuCheckInterval-tickInterval, noActivity)
	if c.beginCPUCheck() {
		t.Error("the check was due early")
	}
	runClock(c, tickInterval, noActivity)
	if !c.beginCPUCheck() {
		t.Fatal("the check was not due")
	}
	if _, ending := runClock(c, time.Hour, noActivity); ending != "" {
		t.Errorf("it ended as %s during the check", ending)
	}
	c.endCPUCheck(true)
	if after, ending := runClock(c, time.Hour, noActivity); after != c.idleLimit || ending != api.EndingIdle {
		t.Errorf("got %q after %s", ending, after)
	}
}
