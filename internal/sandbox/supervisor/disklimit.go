package supervisor

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

// A diskLimit ends a stay that uses too much of the engine's disk. Only the goroutine of watchDisk changes it.
type diskLimit struct {
	*stay
	gauge disk.Gauge

	reports chan disk.Free
	results chan measurement
	abort   context.CancelFunc // of the measurement that is under way, or nil
	step    disk.Step          // which that is for
	rested  time.Time          // when the next may begin, so that measuring takes half of the time at most
}

type measurement struct {
	used int64
	took time.Duration
	err  error
}

func (s *stay) watchDisk() {
	d := &diskLimit{stay: s, gauge: disk.Gauge{Limit: s.plan.Settings.Disk}, reports: make(chan disk.Free), results: make(chan measurement, 1)}
	var working sync.WaitGroup
	defer working.Wait()
	working.Go(d.readFreeSpace)
	select {
	case free := <-d.reports:
		d.gauge.Read(time.Now(), free)
	case <-s.ctx.Done():
		return
	}
	for ticks := time.Tick(tick); ; {
		var step disk.Step
		select {
		case <-s.ctx.Done():
			return
		case free := <-d.reports:
			d.gauge.Read(time.Now(), free)
		case m := <-d.results:
			step = d.takeIn(m)
		case <-ticks:
		}
		if step == disk.GoOn {
			step = d.gauge.Next(time.Now())
		}
		s.mu.Lock()
		s.diskWarning = d.gauge.Warning()
		s.mu.Unlock()
		switch {
		case step == disk.StopAtLimit, step == disk.StopAtFullDisk:
			d.setPaused("pause") // which is quicker than its removal
			s.end(map[disk.Step]api.Ending{disk.StopAtLimit: api.EndingDisk, disk.StopAtFullDisk: api.EndingDiskFull}[step])
			return
		case step == disk.PauseAndMeasure && d.step != step:
			if d.setPaused("pause"); d.abort != nil {
				d.abort()
				<-d.results
			}
			d.measure(&working, step)
		case step == disk.MeasureNow && d.abort == nil && time.Now().After(d.rested):
			d.measure(&working, step)
		}
	}
}

func (d *diskLimit) measure(working *sync.WaitGroup, step disk.Step) {
	ctx, abort := context.WithCancel(d.ctx)
	d.abort, d.step = abort, step
	d.gauge.Measuring()
	working.Go(func() {
		began := time.Now()
		used, err := d.parts.MeasureDisk(ctx, d.plan)
		d.results <- measurement{used, time.Since(began), err}
	})
}

// takeIn returns whether to go on or to stop.
func (d *diskLimit) takeIn(m measurement) disk.Step {
	step := d.step
	d.abort()
	d.abort, d.step, d.rested = nil, disk.GoOn, time.Now().Add(m.took)
	if d.ctx.Err() != nil {
		return disk.GoOn
	} else if m.err != nil {
		d.keeper.Logger.Warn("a sandbox's disk use cannot be measured, so all that the disk has lost counts as its own", zap.String("session", d.live.Name), zap.Error(m.err))
		m.used = d.gauge.Guess()
	}
	next := d.gauge.Measured(time.Now(), step, m.used)
	if step == disk.PauseAndMeasure && next == disk.GoOn {
		d.setPaused("unpause")
	}
	return next
}

// setPaused takes the engine's verb. That fails for a container which is not running or is so already,
// and on an engine with no cgroups, where the sandbox only runs a little longer.
func (d *diskLimit) setPaused(verb string) {
	ctx, cancel := context.WithTimeout(d.ctx, sandbox.CallTimeout)
	defer cancel()
	e, box := d.plan.Engine, d.parts.Name(sandbox.RoleSandbox)
	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() { _ = e.Run(ctx, verb, box) })
	names, _ := d.parts.Writers(ctx, e)
	for _, service := range slices.DeleteFunc(names, func(name string) bool { return name == box }) {
		calls.Go(func() { _ = e.Run(ctx, verb, service) })
	}
}

// readFreeSpace watches from the relay's container, where the agent can neither stop nor starve it.
// If that fails three times running, the stay ends, since it would have no limit.
func (d *diskLimit) readFreeSpace() {
	for failures := 1; ; failures++ {
		in, out := io.Pipe()
		var watching sync.WaitGroup
		watching.Go(func() {
			call := d.plan.Engine.Stream(d.ctx, nil, out, "exec", "--user=65534:65534", d.parts.Name(sandbox.RoleRelay), sandbox.Program, "inside", string(sandbox.WatchDisk))
			_ = out.CloseWithError(call)
		})
		var err error
		for decoder := json.NewDecoder(in); err == nil; {
			var free disk.Free
			if err = decoder.Decode(&free); err == nil {
				select {
				case d.reports <- free:
					failures = 1
				case <-d.ctx.Done():
				}
			}
		}
		_ = in.Close()
		if watching.Wait(); !sleep(d.ctx, tick) {
			return
		}
		d.keeper.Logger.Warn("the engine's disk cannot be watched", zap.String("session", d.live.Name), zap.Error(err))
		if failures == 3 {
			d.end(api.EndingFailed)
			return
		}
	}
}
