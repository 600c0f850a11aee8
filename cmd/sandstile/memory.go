package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// softMemory is where the collector starts to work harder rather than let the heap
// double. With the program's code and SQLite's cache it stays under 300 MiB.
const softMemory = 224 << 20

// limitMemory sets the runtime's soft limit, unless the user has tuned the collector.
// After each collection it moves the limit to a fifth above what is in use, if that
// is more: under a fixed one, a large installation would do little but collect.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		followMemory(struct{}{})
	}
}

func followMemory(struct{}) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
		{Name: "/memory/classes/metadata/mspan/inuse:bytes"},
		{Name: "/memory/classes/other:bytes"},
	}
	metrics.Read(samples)
	var inUse int64
	for _, sample := range samples {
		inUse += int64(sample.Value.Uint64())
	}
	debug.SetMemoryLimit(max(softMemory, inUse+inUse/5))
	runtime.AddCleanup(new(*byte), followMemory, struct{}{}) // runs after the next collection
}
