//go:build linux

package verify

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"
)

// These timeouts allow for at least one retransmission: the kernel repeats a SYN, and a query for a
// neighbour's MAC address, after one second.
const (
	linkTimeout   = 2 * time.Second
	routedTimeout = 4 * time.Second
	filterTimeout = 5 * time.Second
	totalTimeout  = 30 * time.Second
)

func run(ctx context.Context, options Options) []Result {
	// A working folder that has been deleted has no files to search.
	workdir, _ := os.Getwd()
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	v := &verifier{Options: options, network: kernelNetwork{}, files: fileSystem{root: "/", uid: os.Geteuid()}, workdir: workdir}
	return v.runChecks(ctx)
}

// A verifier runs the checks against one sandbox.
type verifier struct {
	Options
	network network
	files   fileSystem
	workdir string

	// These fields cache what several checks need.
	topology     func() (topology, error)
	filter       func() filterInfo
	probeResults func() []probeResult
	neighbours   onceMap[hop, neighbourInfo]
	pings        onceMap[string, pingResult] // by link name
}

// runChecks runs all checks concurrently, and returns their results in a fixed order.
func (v *verifier) runChecks(ctx context.Context) []Result {
	ctx, cancel := context.WithTimeout(ctx, totalTimeout)
	defer cancel()
	v.topology = sync.OnceValues(v.network.topology)
	v.filter = sync.OnceValue(func() filterInfo { return v.findFilter(ctx) })
	v.probeResults = sync.OnceValue(func() []probeResult { return v.sendProbes(ctx) })

	type task struct {
		check Check
		run   func(context.Context) []finding
	}
	tasks := []task{
		{Filter, v.checkFilter},
		{Route, v.checkRoute},
		{Gateway, v.checkGateway},
		{Resolver, v.checkResolver},
		{IPv6, v.checkIPv6},
		{Admin, v.checkAdmin},
		{Runtime, v.checkRuntime},
		{Environment, v.checkEnvironment},
		{Files, v.checkFiles},
	}
	for i := range v.Probes {
		tasks = append(tasks, task{Probe, func(context.Context) []finding { return v.probeResults()[i].findings }})
	}
	return mapConcurrently(tasks, func(t task) Result {
		found := make(chan []finding, 1)
		// This goroutine is abandoned if a mount hangs, because nothing can interrupt that.
		go func() { found <- t.run(ctx) }()
		select {
		case findings := <-found:
			// Findings that arrive after the deadline are discarded, because a wait that was cut short
			// looks like a blocked path.
			if ctx.Err() == nil {
				return summarize(t.check, findings)
			}
		case <-ctx.Done():
		}
		return summarize(t.check, []finding{unknownFinding("Run it again.", "The check did not finish.")})
	})
}

func (v *verifier) getenv(name string) string {
	for _, variable := range v.Environ {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// A onceMap computes the value for each key once, even for concurrent callers.
type onceMap[K comparable, V any] struct{ values sync.Map }

func (m *onceMap[K, V]) get(key K, compute func() V) V {
	once, _ := m.values.LoadOrStore(key, sync.OnceValue(compute))
	return once.(func() V)()
}

// mapConcurrently calls f for all items in parallel, and returns the results in order.
func mapConcurrently[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { results[i] = f(item) })
	}
	calls.Wait()
	return results
}

// unique drops repeated items and keeps the order.
func unique[T comparable](items []T) (result []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			result = append(result, item)
		}
	}
	return result
}
