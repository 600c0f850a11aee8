package main

import (
	"os"
	"runtime"
)

// leastThreads is how many may run Go code at once on a small machine. There the sandbox
// often takes a thread's processor, and all that is queued behind that thread waits while
// another processor is idle.
const leastThreads = 4

// tuneThreads leaves the user's choice alone, and a container's CPU limit.
func tuneThreads() {
	if cores := runtime.NumCPU(); os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == cores && cores < leastThreads {
		runtime.GOMAXPROCS(min(2*cores, leastThreads))
	}
}
