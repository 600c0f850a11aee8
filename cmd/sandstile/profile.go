//go:build profile

package main

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"

	"github.com/spf13/cobra"
)

// With SANDSTILE_PROFILE=NAME, a build with this tag profiles its command from start
// to end, into NAME.cpu.prof and NAME.allocs.prof. A release has no such switch.
func init() {
	name := os.Getenv("SANDSTILE_PROFILE")
	if name == "" {
		return
	}
	cpu, err := os.Create(name + ".cpu.prof")
	cobra.CheckErr(err)
	cobra.CheckErr(pprof.StartCPUProfile(cpu))
	cobra.OnFinalize(func() {
		pprof.StopCPUProfile()
		cobra.CheckErr(errors.Join(cpu.Close(), writeAllocations(name+".allocs.prof")))
	})
}

func writeAllocations(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC() // The profile shows the state at the last garbage collection.
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}
