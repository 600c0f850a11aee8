//go:build e2e && linux

package main

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// workers is the number of operations that are in progress at once.
const workers = 32

// A loadResult describes the operations of one measurement.
type loadResult struct {
	latencies []time.Duration // one for each operation, sorted
	elapsed   time.Duration
	cpu       time.Duration // the proxy's CPU time
}

// An operation does the nth request of a worker. A worker starts its next one when that returns.
type operation func(worker, n int) error

// runLoad repeats an operation, first to warm the proxy up and then to measure it.
func (t *trial) runLoad(workers int, do operation) (loadResult, error) {
	if _, err := repeatFor(workers, t.duration/3, do); err != nil {
		return loadResult{}, err
	}
	before, err := t.usage()
	if err != nil {
		return loadResult{}, err
	}
	began := time.Now()
	latencies, err := repeatFor(workers, t.duration, do)
	elapsed := time.Since(began)
	if err != nil {
		return loadResult{}, err
	}
	after, err := t.usage()
	slices.Sort(latencies)
	return loadResult{latencies, elapsed, after.cpu - before.cpu}, err
}

// repeatFor has each worker repeat an operation for a period, and at least once. It returns all
// latencies.
func repeatFor(workers int, period time.Duration, do operation) ([]time.Duration, error) {
	latencies := make([][]time.Duration, workers)
	end := time.Since(epoch) + period
	err := concurrently(workers, func(worker int) error {
		var workerLatencies []time.Duration
		for now := time.Since(epoch); len(workerLatencies) == 0 || now < end; {
			began := now
			if err := do(worker, len(workerLatencies)); err != nil {
				return err
			}
			now = time.Since(epoch)
			workerLatencies = append(workerLatencies, now-began)
		}
		latencies[worker] = workerLatencies
		return nil
	})
	return slices.Concat(latencies...), err
}

// concurrently calls do for each number below n, in up to workers goroutines.
func concurrently(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (result loadResult) perSecond() float64 {
	return float64(len(result.latencies)) / result.elapsed.Seconds()
}

// cpuPerOperation returns the proxy's CPU time for one operation, in seconds.
func (result loadResult) cpuPerOperation() float64 {
	return result.cpu.Seconds() / float64(len(result.latencies))
}

// measurements returns the rate, the 99th percentile of the latency in milliseconds, and the CPU time
// in microseconds.
func (result loadResult) measurements(rate *metric) measurements {
	return measurements{rate: result.perSecond(), p99: 1e3 * result.latencies[len(result.latencies)*99/100].Seconds(), cpuEach: 1e6 * result.cpuPerOperation()}
}
