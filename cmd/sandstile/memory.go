package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter"
)

const (
	// softPercent is the part of limits.total_memory from which the collector works harder
	// rather than let the heap double.
	softPercent = 44
	// leastGrowth is how much is allocated between two collections, however little is in
	// use. At the runtime's 4 MiB, a busy proxy would collect fifty times a second.
	leastGrowth = 16 << 20
	// runtimesLeastHeap is the heap at which the runtime first collects, for GOGC=100.
	runtimesLeastHeap = 4 << 20

	// The process is quiet when it allocates less than so much in such a time.
	quietAllocation = 256 << 10
	quietTime       = 400 * time.Millisecond

	allocated      = "/gc/heap/allocs:bytes"
	ownCollections = "/gc/cycles/automatic:gc-cycles"
)

// tuneMemory tunes the collector after each collection, unless the user has done so. It goes by
// the default of limits.total_memory until follow is told how to get the one in force.
func tuneMemory() (follow func(totalMemory func() int64)) {
	t := &memoryTuner{collected: make(chan struct{}, 1)}
	follow = func(totalMemory func() int64) { t.total.Store(&totalMemory) }
	follow(func() int64 { return filter.DefaultTotalMemory })
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		t.tune()
		go trimMemory(t.collected)
	}
	return follow
}

type memoryTuner struct {
	total     atomic.Pointer[func() int64]
	collected chan struct{}
}

// tune moves the soft limit to a fifth above what is in use, if that is more than its part of
// the total: under a fixed one, the process would do little but collect. The filter leaves that
// much of the total free.
func (t *memoryTuner) tune() {
	live := sumOf("/gc/heap/live:bytes")
	inUse := live + sumOf("/memory/classes/heap/stacks:bytes", "/memory/classes/metadata/other:bytes",
		"/memory/classes/metadata/mspan/inuse:bytes", "/memory/classes/other:bytes")
	debug.SetMemoryLimit(max((*t.total.Load())()/100*softPercent, inUse+inUse/5))
	debug.SetGCPercent(int(max(100, 100*leastGrowth/max(live, runtimesLeastHeap))))
	select {
	case t.collected <- struct{}{}:
	default:
	}
	runtime.AddCleanup(new(*byte), (*memoryTuner).tune, t) // runs after the next collection
}

// trimMemory gives the system back what the start or a burst has left over, once that has
// passed. It does so once at most for each collection of the runtime's own, and lasts as
// long as the process.
func trimMemory(collected <-chan struct{}) {
	trimmedAt := int64(-1)
	for range collected {
		if sumOf(ownCollections) == trimmedAt {
			continue
		}
		for before := int64(-quietAllocation); sumOf(allocated)-before >= quietAllocation; time.Sleep(quietTime) {
			before = sumOf(allocated)
		}
		trimmedAt = sumOf(ownCollections)
		debug.FreeOSMemory()
	}
}

func sumOf(names ...string) (sum int64) {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for _, sample := range samples {
		sum += int64(sample.Value.Uint64())
	}
	return sum
}
