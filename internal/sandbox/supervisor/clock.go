package supervisor

import (
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
)

const (
	tickInterval = time.Second
	// maxTick is the most that one tick counts for. A longer gap means that the computer was asleep.
	maxTick = 2 * tickInterval
	// heartbeatTimeout is how long a sandbox outlives the command that built it.
	heartbeatTimeout = 20 * time.Second
	// activeWindow is how long after its last activity an agent still counts as working on its turn.
	activeWindow = time.Minute
	// cpuCheckInterval is how often the CPU use of an otherwise idle sandbox is checked.
	cpuCheckInterval = 20 * time.Second
	// warningLead is how long before a limit the user is warned.
	warningLead = 5 * time.Minute
)

// An activityClock counts a run's time against its three time limits: the heartbeat timeout, the
// idle limit and the turn limit. Activity is input, output, network traffic or a busy processor.
type activityClock struct {
	idleLimit, turnLimit time.Duration

	sinceHeartbeat time.Duration
	sinceActivity  time.Duration
	sinceCPUCheck  time.Duration // or since the last activity, if that was later
	turnTime       time.Duration // how long the agent has been working since the last input
	checkingCPU    bool
}

// advance adds elapsed time, and returns the limit that has been reached, or "". Until the
// sandbox has started, only the heartbeat timeout runs.
func (c *activityClock) advance(elapsed time.Duration, started bool) api.Ending {
	elapsed = min(elapsed, maxTick)
	c.sinceHeartbeat += elapsed
	if started {
		if c.isWorking() {
			c.turnTime += elapsed
		}
		c.sinceActivity += elapsed
		c.sinceCPUCheck += elapsed
	}
	switch {
	case c.sinceHeartbeat >= heartbeatTimeout:
		return api.EndingAbandoned
	case c.turnTime >= c.turnLimit:
		return api.EndingTurn
	case c.sinceActivity >= c.idleLimit && !c.checkingCPU: // The check may still find the sandbox busy.
		return api.EndingIdle
	}
	return ""
}

func (c *activityClock) isWorking() bool { return c.sinceActivity < activeWindow }

func (c *activityClock) noteActivity() {
	c.sinceActivity = 0
	c.sinceCPUCheck = 0
}

func (c *activityClock) noteHeartbeat(beat api.Heartbeat) {
	c.sinceHeartbeat = 0
	if beat.Input || beat.Output {
		c.noteActivity()
	}
	if beat.Input {
		c.turnTime = 0
	}
}

// beginCPUCheck reports whether a check of the CPU use is due. If it is, the caller must make
// the check and call endCPUCheck.
func (c *activityClock) beginCPUCheck() bool {
	c.checkingCPU = c.sinceCPUCheck >= min(cpuCheckInterval, c.idleLimit/3)
	return c.checkingCPU
}

func (c *activityClock) endCPUCheck(busy bool) {
	c.checkingCPU = false
	c.sinceCPUCheck = 0
	if busy {
		c.noteActivity()
	}
}

// status names the nearer of the idle and turn limits, once that is warningLead away or, for a
// short limit, half used up. Until then it returns the zero status.
func (c *activityClock) status() api.SandboxStatus {
	ending, limit, left := api.EndingIdle, c.idleLimit, c.idleLimit-c.sinceActivity
	if turnLeft := c.turnLimit - c.turnTime; turnLeft < left && c.isWorking() {
		ending, limit, left = api.EndingTurn, c.turnLimit, turnLeft
	}
	if left > min(warningLead, limit/2) {
		return api.SandboxStatus{}
	}
	return api.SandboxStatus{NearLimit: ending, TimeLeft: duration.Duration(max(left, 0).Round(time.Second))}
}
