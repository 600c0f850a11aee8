//go:build e2e && linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
)

var processorName = regexp.MustCompile(`model name\s*: (.+)`)

// printEnvironment prints the settings, the hardware and the versions that are needed to repeat a run.
func printEnvironment(ctx context.Context, out io.Writer, o options, workloads []*workload) error {
	var versions []string
	for _, program := range []struct {
		prefix  string
		command []string
	}{
		{"", []string{"uname", "-sr"}},
		{"", []string{o.binary, "--version"}},
		{"", []string{"squid", "-v"}},
		{"", []string{"tinyproxy", "-v"}},
		{"npm ", []string{"npm", "--version"}},
	} {
		output, err := combinedOutput(exec.CommandContext(ctx, program.command[0], program.command[1:]...))
		if err != nil {
			return err
		}
		version, _, _ := strings.Cut(output, "\n")
		versions = append(versions, program.prefix+strings.Replace(version, " Cache: Version", "", 1))
	}
	processors, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return err
	}
	processor := runtime.GOARCH
	if name := processorName.FindSubmatch(processors); name != nil {
		processor = string(name[1])
	}

	rounds := []string{fmt.Sprint(o.rounds)}
	for _, wl := range workloads {
		if wl.slow && o.slowRounds != o.rounds {
			rounds = append(rounds, fmt.Sprintf("%d for %s", o.slowRounds, wl.name))
		}
	}

	fmt.Fprintf(out, "Medians, with the least and the most. A measurement lasts %s. Rounds: %s.\n", o.duration, strings.Join(rounds, ", "))
	fmt.Fprintf(out, "The proxy, %d workers and the origins share %d cores (%s).\n", workers, runtime.NumCPU(), processor)
	fmt.Fprintf(out, "%s; %s.\n", strings.Join(versions, "; "), runtime.Version())
	return nil
}
