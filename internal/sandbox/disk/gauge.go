// Package disk measures what a sandbox has on its engine's disk, and decides when it must stop.
//
// No engine can limit a volume's size on every file system, so the limit is kept by looking.
// [Watch] reports the free space, which costs nothing. A [Gauge] tells from that when it is worth
// running [Measure], which reads every folder.
package disk

import "time"

const (
	// entrySize is the least that a file or folder counts for, and what a free inode is worth.
	entrySize = 4 << 10

	// reserve is kept free, and with it as much as was written in the last second, up to fastest.
	// That leaves the time to stop a writer.
	reserve = 1 << 30
	fastest = 2 << 30

	firstMeasurement = time.Minute
	measureAtLeast   = 10 * time.Minute // if anything has been written
)

// Free is the free room of the engine's disk, in bytes: its blocks and then its inodes, for the
// volumes' file system and then for that of the containers' layers.
type Free [4]int64

// A Step is what a [Gauge] asks for.
type Step int

// The steps. After either of the two that measure, [Gauge.Measured] must follow.
const (
	GoOn Step = iota
	MeasureNow
	PauseAndMeasure // the disk is nearly full, and it is not known who fills it
	StopAtLimit
	StopAtFullDisk
)

// A Warning says that a sandbox may soon be stopped. It is zero if that is not so.
type Warning struct {
	Used int64 `json:"used,omitempty" doc:"In bytes, once that is four fifths of its limit"`
	Free int64 `json:"free,omitempty" doc:"In bytes, once the engine's disk is nearly full"`
}

// A Gauge follows one sandbox. It needs a first [Gauge.Read] before anything else.
type Gauge struct {
	Limit int64

	began       time.Time
	atStart     Free
	free        Free
	recent      []reading // the room before each change of the last second
	acquittedAt Free      // the room at which another writer was found to be the one; zero once there is enough again

	used       int64
	measuredAt time.Time // zero before the first measurement
	atMeasured Free
	moved      int64 // by how much the room has gone up and down since the last measurement began
}

type reading struct {
	at   time.Time
	free Free
}

// Read takes in a report of [Watch].
func (g *Gauge) Read(now time.Time, free Free) {
	if g.began.IsZero() {
		g.began, g.atStart, g.atMeasured, g.free = now, free, free, free
	}
	g.moved += max(lost(g.free, free), lost(free, g.free))
	g.recent = append(g.recent, reading{now, g.free})
	g.free = free
	for i := range free {
		if free[i] > 2*g.acquittedAt[i] {
			g.acquittedAt[i] = 0
		}
	}
}

// lost returns the most by which any of the rooms has shrunk, or 0.
func lost(before, after Free) (most int64) {
	for i := range before {
		most = max(most, before[i]-after[i])
	}
	return most
}

// Next says what to do now.
func (g *Gauge) Next(now time.Time) Step {
	for len(g.recent) > 0 && now.Sub(g.recent[0].at) > time.Second {
		g.recent = g.recent[1:]
	}
	step := GoOn
	for i, free := range g.free {
		var speed int64
		if len(g.recent) > 0 {
			speed = min(max(g.recent[0].free[i]-free, 0), fastest)
		}
		low := g.reserve(i, speed)
		if g.acquittedAt[i] > 0 {
			low = min(low, g.acquittedAt[i]/2)
		}
		switch {
		case free < g.reserve(i, 0)/8: // whoever it is, since a sandbox can hide what it writes from Measure
			return StopAtFullDisk
		case free < low:
			step = PauseAndMeasure
		}
	}
	if step == GoOn && g.isDue(now) {
		return MeasureNow
	}
	return step
}

// reserve is smaller on a disk that was nearly full at the start, or no sandbox could run there.
func (g *Gauge) reserve(i int, speed int64) int64 { return min(reserve+speed, g.atStart[i]/2) }

func (g *Gauge) isDue(now time.Time) bool {
	if g.measuredAt.IsZero() {
		return g.moved >= g.Limit/20 || now.Sub(g.began) >= firstMeasurement
	}
	return g.moved >= max((g.Limit-g.used)/4, g.Limit/100) || g.moved > 0 && now.Sub(g.measuredAt) >= measureAtLeast
}

// Measuring notes that a measurement begins. What is written during it may be missed, and so calls for the next.
func (g *Gauge) Measuring() { g.moved = 0 }

// Guess returns what to count if a measurement fails: all that the disk has lost since the last one.
func (g *Gauge) Guess() int64 { return g.used + lost(g.atMeasured, g.free) }

// Measured takes in the result of the step, and returns [GoOn] or a step that stops.
func (g *Gauge) Measured(now time.Time, step Step, used int64) Step {
	grown, lostSince := used-g.used, lost(g.atMeasured, g.free)
	g.used, g.measuredAt, g.atMeasured = used, now, g.free
	switch {
	case used > g.Limit:
		return StopAtLimit
	case step != PauseAndMeasure:
	case grown > max(lostSince/4, 1<<20):
		return StopAtFullDisk
	default:
		g.acquittedAt = g.free
	}
	return GoOn
}

// Warning returns what the user should know.
func (g *Gauge) Warning() (w Warning) {
	if g.used >= g.Limit/5*4 {
		w.Used = g.used
	}
	for i, free := range g.free {
		if free < min(2*reserve, g.atStart[i]/4*3) && (w.Free == 0 || free < w.Free) {
			w.Free = free
		}
	}
	return w
}
