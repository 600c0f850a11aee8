package supervisor

import (
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
)

const (
	tick = time.Second
	// longestTick is all that counts of a longer gap, in which the computer was asleep.
	longestTick = 2 * tick
	// pulsePatience is how long a sandbox outlives the command that made it.
	pulsePatience = 20 * time.Second
	// activeWithin is how long after its last sign of life an agent counts as active.
	activeWithin = time.Minute
	lookEvery    = 20 * time.Second
	warnAhead    = 5 * time.Minute
)

// A clock counts a sandbox's waking time against its limits.
type clock struct {
	idle, turn time.Duration

	unheard  time.Duration // since the last pulse
	quiet    time.Duration // since anything happened
	inTurn   time.Duration // that it has been active since the last input
	unlooked time.Duration // since anything happened, or the processor was looked at
	looking  bool
}

// advance returns the limit that has been reached, if one has.
func (c *clock) advance(by time.Duration, started bool) api.Ending {
	by = min(by, longestTick)
	if c.unheard += by; started {
		if c.quiet < activeWithin {
			c.inTurn += by
		}
		c.quiet += by
		c.unlooked += by
	}
	switch {
	case c.unheard >= pulsePatience:
		return api.EndingAbandoned
	case c.inTurn >= c.turn:
		return api.EndingTurn
	case c.quiet >= c.idle && !c.looking:
		return api.EndingIdle
	}
	return ""
}

// stir notes that something has happened.
func (c *clock) stir() { c.quiet, c.unlooked = 0, 0 }

func (c *clock) pulse(p api.Heartbeat) {
	if c.unheard = 0; p.Input || p.Output {
		c.stir()
	}
	if p.Input {
		c.inTurn = 0
	}
}

// startLook reports whether it is time to see if the processor is busy. endLook must follow.
func (c *clock) startLook() bool {
	c.looking = c.unlooked >= min(lookEvery, c.idle/3)
	return c.looking
}

func (c *clock) endLook(busy bool) {
	if c.looking, c.unlooked = false, 0; busy {
		c.stir()
	}
}

// news names the nearer limit once it is five minutes away, or half of a short one.
func (c *clock) news() api.SandboxStatus {
	near, left, limit := api.EndingIdle, c.idle-c.quiet, c.idle
	if turnLeft := c.turn - c.inTurn; turnLeft < left && c.quiet < activeWithin {
		near, left, limit = api.EndingTurn, turnLeft, c.turn
	}
	if left > min(warnAhead, limit/2) {
		return api.SandboxStatus{}
	}
	return api.SandboxStatus{Near: near, Left: duration.Duration(max(left, 0).Round(time.Second))}
}
