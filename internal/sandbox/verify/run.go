//go:build linux

package verify

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"
)

// How long an answer is waited for. The kernel repeats a SYN, and its question for a
// neighbour's link address, after one second.
const (
	nearPatience   = 2 * time.Second
	farPatience    = 4 * time.Second
	filterPatience = 5 * time.Second
	totalPatience  = 30 * time.Second
)

func run(ctx context.Context, options Options) []Result {
	workdir, _ := os.Getwd() // one that is gone holds nothing
	s := &sandbox{Options: options, network: kernel{}, disk: disk{root: "/", uid: os.Geteuid()}, environ: os.Environ(), workdir: workdir}
	if options.Environ != nil {
		s.environ = options.Environ
	}
	return s.judge(ctx)
}

// A sandbox is all that the checks can see.
type sandbox struct {
	Options
	network network
	disk    disk
	environ []string
	workdir string

	// What several checks need is found once.
	layout    func() (layout, error)
	filter    func() filterSighting
	probes    func() []probeOutcome
	sightings memo[hop, sighting]
	echoes    memo[string, echo] // by link
}

func (s *sandbox) judge(ctx context.Context) []Result {
	ctx, cancel := context.WithTimeout(ctx, totalPatience)
	defer cancel()
	s.layout = sync.OnceValues(s.network.layout)
	s.filter = sync.OnceValue(func() filterSighting { return s.findFilter(ctx) })
	s.probes = sync.OnceValue(func() []probeOutcome { return s.sendProbes(ctx) })

	type task struct {
		check Check
		find  func(context.Context) []finding
	}
	tasks := []task{
		{Filter, s.checkFilter},
		{Route, s.checkRoute},
		{Gateway, s.checkGateway},
		{Resolver, s.checkResolver},
		{IPv6, s.checkIPv6},
		{Admin, s.checkAdmin},
		{Runtime, s.checkRuntime},
		{Environment, s.checkEnvironment},
		{Files, s.checkFiles},
	}
	for i := range s.Probes {
		tasks = append(tasks, task{Probe, func(context.Context) []finding { return s.probes()[i].findings }})
	}
	return each(tasks, func(t task) Result {
		found := make(chan []finding, 1)
		go func() { found <- t.find(ctx) }() // left behind if a mount hangs, since nothing interrupts that
		select {
		case findings := <-found:
			if ctx.Err() == nil { // or a wait that was cut short would pass for silence
				return sumUp(t.check, findings)
			}
		case <-ctx.Done():
		}
		return sumUp(t.check, []finding{unknown("Run it again.", "The check did not finish.")})
	})
}

func (s *sandbox) getenv(name string) string {
	for _, variable := range s.environ {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// A memo finds the value for each key once, however many ask at the same time.
type memo[K comparable, V any] struct{ finders sync.Map }

func (m *memo[K, V]) get(key K, find func() V) V {
	once, _ := m.finders.LoadOrStore(key, sync.OnceValue(find))
	return once.(func() V)()
}

// each calls f for all items at once.
func each[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { results[i] = f(item) })
	}
	calls.Wait()
	return results
}

// distinct drops repeats, and keeps the order.
func distinct[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item], kept = true, append(kept, item)
		}
	}
	return kept
}
