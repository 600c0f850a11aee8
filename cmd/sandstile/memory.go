package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// softMemory is where the collector starts to work harder rather than let the heap
	// double. With the program's code and SQLite's cache it stays under 300 MiB.
	softMemory = 224 << 20
	// leastGrowth is how much is allocated between two collections, however little is in
	// use. At the runtime's 4 MiB, a busy proxy would collect fifty times a second.
	leastGrowth = 16 << 20
	// runtimesLeastHeap is the heap at which the runtime first collects, for GOGC=100.
	runtimesLeastHeap = 4 << 20
)

// tuneMemory tunes the collector after each collection, unless the user has done so.
func tuneMemory() {
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		followMemory(struct{}{})
	}
}

// followMemory moves the soft limit to a fifth above what is in use, if that is more:
// under a fixed one, a large installation would do little but collect.
func followMemory(struct{}) {
	live := sumOf("/gc/heap/live:bytes")
	inUse := live + sumOf("/memory/classes/heap/stacks:bytes", "/memory/classes/metadata/other:bytes",
		"/memory/classes/metadata/mspan/inuse:bytes", "/memory/classes/other:bytes")
	debug.SetMemoryLimit(max(softMemory, inUse+inUse/5))
	debug.SetGCPercent(int(max(100, 100*leastGrowth/max(live, runtimesLeastHeap))))
	runtime.AddCleanup(new(*byte), followMemory, struct{}{}) // runs after the next collection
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
