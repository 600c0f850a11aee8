package supervisor

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

// maxWatchFailures is how often in a row the watch on the free space may fail. After that the run
// is ended, because it would have no disk limit.
const maxWatchFailures = 3

// A diskMonitor carries out the actions that a [disk.Tracker] asks for. Only the goroutine of
// run.enforceDiskLimit changes its fields.
type diskMonitor struct {
	run     *run
	tracker disk.Tracker

	goroutines sync.WaitGroup
	reports    chan disk.FreeSpace
	results    chan measurementResult

	// These describe the measurement in progress. Without one, they are nil and disk.Continue.
	cancelMeasurement context.CancelFunc
	measuringFor      disk.Action
	// nextMeasurementAt delays a routine measurement, so that measuring takes at most half of the time.
	nextMeasurementAt time.Time
}

type measurementResult struct {
	used    int64
	elapsed time.Duration
	err     error
}

// enforceDiskLimit ends the run if the sandbox exceeds its disk limit or is about to fill the
// engine's disk. It returns when the run has ended.
func (r *run) enforceDiskLimit() {
	m := &diskMonitor{
		run:     r,
		tracker: disk.Tracker{Limit: r.plan.Settings.Disk},
		reports: make(chan disk.FreeSpace),
		results: make(chan measurementResult, 1),
	}
	defer m.goroutines.Wait()
	m.goroutines.Go(m.watchFreeSpace)

	var ticks <-chan time.Time // nil until the tracker has its first report
	for {
		action := disk.Continue
		select {
		case <-r.ctx.Done():
			return
		case free := <-m.reports:
			m.tracker.Observe(time.Now(), free)
			if ticks == nil {
				ticks = time.Tick(tickInterval)
			}
		case result := <-m.results:
			action = m.endMeasurement(result)
		case <-ticks:
		}
		if action == disk.Continue {
			action = m.tracker.NextAction(time.Now())
		}
		r.mu.Lock()
		r.diskWarning = m.tracker.Warning()
		r.mu.Unlock()

		switch action {
		case disk.Continue:
		case disk.MeasureNow:
			if m.cancelMeasurement == nil && time.Now().After(m.nextMeasurementAt) {
				m.beginMeasurement(action)
			}
		case disk.PauseAndMeasure:
			if m.measuringFor != disk.PauseAndMeasure {
				m.pauseAndMeasure()
			}
		case disk.StopAtLimit:
			m.stop(api.EndingDisk)
			return
		case disk.StopAtFullDisk:
			m.stop(api.EndingDiskFull)
			return
		}
	}
}

// stop ends the run. It pauses the sandbox first, which stops its writing sooner than removal does.
func (m *diskMonitor) stop(ending api.Ending) {
	m.run.engine.Pause(m.run.ctx, m.run.resources)
	m.run.end(ending)
}

// pauseAndMeasure abandons a routine measurement that is in progress, because that began before the pause.
func (m *diskMonitor) pauseAndMeasure() {
	m.run.engine.Pause(m.run.ctx, m.run.resources)
	if m.cancelMeasurement != nil {
		m.cancelMeasurement()
		<-m.results
	}
	m.beginMeasurement(disk.PauseAndMeasure)
}

func (m *diskMonitor) beginMeasurement(action disk.Action) {
	ctx, cancel := context.WithCancel(m.run.ctx)
	m.cancelMeasurement, m.measuringFor = cancel, action
	m.tracker.BeginMeasurement()
	m.goroutines.Go(func() {
		start := time.Now()
		used, err := m.run.engine.MeasureDisk(ctx, m.run.resources, m.run.plan)
		m.results <- measurementResult{used, time.Since(start), err}
	})
}

// endMeasurement gives a result to the tracker, and returns whether to continue or to stop. It
// unpauses a sandbox that was paused for the measurement and may continue.
func (m *diskMonitor) endMeasurement(result measurementResult) disk.Action {
	measuredFor := m.measuringFor
	m.cancelMeasurement()
	m.cancelMeasurement, m.measuringFor = nil, disk.Continue
	m.nextMeasurementAt = time.Now().Add(result.elapsed)
	if m.run.ctx.Err() != nil {
		return disk.Continue
	}
	if result.err != nil {
		m.run.logger.Warn("a sandbox's disk use cannot be measured, so all that the disk has lost counts as its own", zap.Error(result.err))
		result.used = m.tracker.Estimate()
	}
	action := m.tracker.EndMeasurement(time.Now(), measuredFor, result.used)
	if measuredFor == disk.PauseAndMeasure && action == disk.Continue {
		m.run.engine.Unpause(m.run.ctx, m.run.resources)
	}
	return action
}

// watchFreeSpace sends the engine's reports to m.reports, and restarts the watch if it fails.
func (m *diskMonitor) watchFreeSpace() {
	r := m.run
	failures := 0
	for failures < maxWatchFailures {
		err := r.engine.WatchFreeSpace(r.ctx, r.resources, func(free disk.FreeSpace) {
			select {
			case m.reports <- free:
				failures = 0
			case <-r.ctx.Done():
			}
		})
		if !sleep(r.ctx, tickInterval) {
			return
		}
		r.logger.Warn("the engine's disk cannot be watched", zap.Error(err))
		failures++
	}
	r.end(api.EndingFailed)
}
