//go:build e2e && linux

package main

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// workers is how many operations are under way at once.
const workers = 32

// A load is what was done in one measurement.
type load struct {
	latencies []time.Duration // one for each operation, in rising order
	took, cpu time.Duration   // cpu is the proxy's
}

// An operation is a worker's nth. Each worker waits for one before it starts the next.
type operation func(worker, n int) error

// load warms the proxy up, and then measures it.
func (t *trial) load(workers int, do operation) (load, error) {
	if _, err := repeat(workers, t.time/3, do); err != nil {
		return load{}, err
	}
	before, err := t.usage()
	if err != nil {
		return load{}, err
	}
	began := time.Now()
	latencies, err := repeat(workers, t.time, do)
	took := time.Since(began)
	if err != nil {
		return load{}, err
	}
	after, err := t.usage()
	slices.Sort(latencies)
	return load{latencies, took, after.cpu - before.cpu}, err
}

func repeat(workers int, period time.Duration, do operation) ([]time.Duration, error) {
	latencies := make([][]time.Duration, workers)
	end := time.Since(epoch) + period
	err := together(workers, func(worker int) error {
		var own []time.Duration
		for now := time.Since(epoch); len(own) == 0 || now < end; {
			began := now
			if err := do(worker, len(own)); err != nil {
				return err
			}
			now = time.Since(epoch)
			own = append(own, now-began)
		}
		latencies[worker] = own
		return nil
	})
	return slices.Concat(latencies...), err
}

// together calls do for each number below n, in as many goroutines as there are workers.
func together(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (l load) perSecond() float64 { return float64(len(l.latencies)) / l.took.Seconds() }

// cpuEach is the proxy's seconds for one operation.
func (l load) cpuEach() float64 { return l.cpu.Seconds() / float64(len(l.latencies)) }

func (l load) figures(rate *row) figures {
	return figures{rate: l.perSecond(), p99: 1e3 * l.latencies[len(l.latencies)*99/100].Seconds(), cpuEach: 1e6 * l.cpuEach()}
}
