// Package disk measures how much of the engine's disk a sandbox uses, and decides when the
// sandbox must be stopped.
//
// No engine can limit a volume's size on every file system, so the limit is enforced by polling.
// [Watch] reports the disk's free space, which is cheap. From that a [Tracker] decides when it is
// worth running [Measure], which reads every folder. Start with [Tracker.NextAction].
package disk

import "time"

const (
	// entrySize is the least that a file or folder counts for. A free inode counts for as much.
	entrySize = 4 << 10

	// baseReserve is how much of the disk is kept free. What was written in the last second is
	// added to it, up to maxWriteRate, which leaves time to stop a fast writer.
	baseReserve  = 1 << 30
	maxWriteRate = 2 << 30

	// firstMeasurementDelay is when a sandbox that writes little is first measured.
	firstMeasurementDelay = time.Minute
	// maxMeasurementInterval is the longest time between measurements while anything is written.
	maxMeasurementInterval = 10 * time.Minute
)

// FreeSpace is the free space of the engine's disk, as four amounts in bytes, any of which can run
// out: the blocks and the inodes of the volumes' file system, and then the blocks and the inodes
// of the file system with the containers' layers.
type FreeSpace [4]int64

// largestDrop returns the most by which any of the four amounts has shrunk, or 0.
func largestDrop(before, after FreeSpace) int64 {
	var largest int64
	for i := range before {
		largest = max(largest, before[i]-after[i])
	}
	return largest
}

// largestChange is like largestDrop, but counts growth too.
func largestChange(a, b FreeSpace) int64 { return max(largestDrop(a, b), largestDrop(b, a)) }

// An Action is what a [Tracker] asks its caller to do.
type Action int

// The actions. The caller must put each measurement between calls of [Tracker.BeginMeasurement]
// and [Tracker.EndMeasurement].
const (
	// Continue means that nothing needs to be done.
	Continue Action = iota
	// MeasureNow asks for a measurement while the sandbox keeps running.
	MeasureNow
	// PauseAndMeasure means that the disk is nearly full, and it is not known who is filling it.
	PauseAndMeasure
	// StopAtLimit means that the sandbox uses more than its limit.
	StopAtLimit
	// StopAtFullDisk means that the disk is about to fill up.
	StopAtFullDisk
)

// A Warning says that a sandbox may soon be stopped. The zero value is no warning.
type Warning struct {
	Used int64 `json:"used,omitempty" doc:"The bytes that the sandbox uses, once they reach four fifths of its limit"`
	Free int64 `json:"free,omitempty" doc:"The bytes that are free on the engine's disk, once it is nearly full"`
}

// A Tracker follows one sandbox's disk use. [Tracker.Observe] must be the first call.
type Tracker struct {
	// Limit is the sandbox's disk limit, in bytes.
	Limit int64

	startedAt   time.Time
	freeAtStart FreeSpace
	free        FreeSpace
	lastSecond  []sample // the free space before each change of the last second
	// freeAtOtherWriter is the free space at which somebody else was found to be filling the disk.
	// The sandbox is not paused again until half of that has gone. Each amount is reset to zero
	// when the free space has doubled.
	freeAtOtherWriter FreeSpace

	used              int64     // at the last measurement
	measuredAt        time.Time // zero before the first measurement
	freeAtMeasurement FreeSpace
	// churn is the sum of the changes in free space, up or down, since the last measurement began.
	churn int64
}

type sample struct {
	at   time.Time
	free FreeSpace
}

// Observe takes in a report from [Watch].
func (t *Tracker) Observe(now time.Time, free FreeSpace) {
	if t.startedAt.IsZero() {
		t.startedAt = now
		t.free, t.freeAtStart, t.freeAtMeasurement = free, free, free
	}
	t.churn += largestChange(t.free, free)
	t.lastSecond = append(t.lastSecond, sample{now, t.free})
	t.free = free
	for i := range free {
		if free[i] > 2*t.freeAtOtherWriter[i] {
			t.freeAtOtherWriter[i] = 0
		}
	}
}

// NextAction returns what the caller should do now.
func (t *Tracker) NextAction(now time.Time) Action {
	for len(t.lastSecond) > 0 && now.Sub(t.lastSecond[0].at) > time.Second {
		t.lastSecond = t.lastSecond[1:]
	}
	action := Continue
	for i, free := range t.free {
		// With this little left, it does not matter who is writing, because a sandbox can hide
		// some of its data from Measure.
		if free < t.reserve(i, 0)/8 {
			return StopAtFullDisk
		}
		if free < t.pauseThreshold(i) {
			action = PauseAndMeasure
		}
	}
	if action == Continue && t.isMeasurementDue(now) {
		return MeasureNow
	}
	return action
}

// pauseThreshold returns how low amount i of the free space may get before the sandbox is paused.
func (t *Tracker) pauseThreshold(i int) int64 {
	var writeRate int64
	if len(t.lastSecond) > 0 {
		writeRate = min(max(t.lastSecond[0].free[i]-t.free[i], 0), maxWriteRate)
	}
	threshold := t.reserve(i, writeRate)
	if t.freeAtOtherWriter[i] > 0 {
		threshold = min(threshold, t.freeAtOtherWriter[i]/2)
	}
	return threshold
}

// reserve returns how much of amount i is kept free. That is less on a disk that was nearly full
// from the start, where no sandbox could run otherwise.
func (t *Tracker) reserve(i int, writeRate int64) int64 {
	return min(baseReserve+writeRate, t.freeAtStart[i]/2)
}

// isMeasurementDue reports whether the churn could have taken the sandbox much closer to its
// limit, or the last measurement is too old.
func (t *Tracker) isMeasurementDue(now time.Time) bool {
	if t.measuredAt.IsZero() {
		return t.churn >= t.Limit/20 || now.Sub(t.startedAt) >= firstMeasurementDelay
	}
	if t.churn >= max((t.Limit-t.used)/4, t.Limit/100) {
		return true
	}
	return t.churn > 0 && now.Sub(t.measuredAt) >= maxMeasurementInterval
}

// BeginMeasurement notes that a measurement begins. The measurement may miss what is written
// while it runs, so that counts towards the next one.
func (t *Tracker) BeginMeasurement() { t.churn = 0 }

// Estimate returns the use to assume when a measurement fails. It blames the sandbox for all the
// space that the disk has lost since the last measurement.
func (t *Tracker) Estimate() int64 { return t.used + largestDrop(t.freeAtMeasurement, t.free) }

// EndMeasurement takes in the result of the measurement that an action asked for. It returns
// [Continue], [StopAtLimit] or [StopAtFullDisk].
func (t *Tracker) EndMeasurement(now time.Time, action Action, used int64) Action {
	growth := used - t.used
	diskLost := largestDrop(t.freeAtMeasurement, t.free)
	t.used, t.measuredAt, t.freeAtMeasurement = used, now, t.free
	switch {
	case used > t.Limit:
		return StopAtLimit
	case action != PauseAndMeasure:
		return Continue
	case growth > max(diskLost/4, 1<<20): // The sandbox has a real share in filling the disk.
		return StopAtFullDisk
	default:
		t.freeAtOtherWriter = t.free
		return Continue
	}
}

// Warning returns what the user should be warned of at present.
func (t *Tracker) Warning() Warning {
	var w Warning
	if t.used >= t.Limit/5*4 {
		w.Used = t.used
	}
	for i, free := range t.free {
		nearlyFull := free < min(2*baseReserve, t.freeAtStart[i]/4*3)
		if nearlyFull && (w.Free == 0 || free < w.Free) {
			w.Free = free
		}
	}
	return w
}
