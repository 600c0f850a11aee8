package servecmd

import (
	"runtime"
	"runtime/debug"

	"github.com/sandstile/sandstile/internal/cli/command"
)

const (
	// softLimitPercent is the share of limits.total_memory from which the garbage collector
	// works harder, where it would otherwise let the heap double.
	softLimitPercent = 44
	// minThreads is how many threads may run Go code at once on a small machine. There a sandbox
	// often takes a thread's processor, and the requests behind that thread wait while another
	// processor is idle.
	minThreads = 4
)

// setSoftMemoryLimit derives the Go runtime's memory limit from limits.total_memory, unless
// the user has configured the garbage collector.
func setSoftMemoryLimit(env *command.Env, totalMemory int64) {
	if env.Getenv("GOMEMLIMIT") == "" && env.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(totalMemory / 100 * softLimitPercent)
	}
}

// raiseThreadLimit raises GOMAXPROCS on a small machine, unless the user or a container's CPU
// limit has set it.
func raiseThreadLimit(env *command.Env) {
	if cores := runtime.NumCPU(); env.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == cores && cores < minThreads {
		runtime.GOMAXPROCS(min(2*cores, minThreads))
	}
}
