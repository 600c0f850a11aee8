//go:build e2e && linux

// Bench measures Sandstile beside Squid, tinyproxy and no proxy, and prints the results as
// Markdown tables. Start it with e2e/bench/run, which gives it a network namespace of its own.
//
// A workload is a kind of traffic, and a subject is a proxy with its settings, or no proxy. A
// trial runs one workload through one freshly started subject, and a round has one trial for
// each such pair. A failed operation ends the run, but a missed target does not.
//
// Start reading at run in this file, and then:
//
//	workloads.go  the workloads, their metrics and their targets
//	trial.go      the life cycle of a trial
//	measure.go    the traffic of each workload
//	proxy.go      the subjects, which sandstile.go, squid.go and tinyproxy.go implement
//	origins.go    the servers behind the proxy
//	report.go     the tables
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

func main() {
	if err := run(context.Background(), parseFlags()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	chosen := selectWorkloads(o)
	if len(chosen) == 0 {
		return errors.New("-work and -proxies leave nothing to measure")
	}
	if err := setUpNamespace(ctx); err != nil {
		return err
	}
	binary, err := copyForProxyUser(o.binary)
	if err != nil {
		return err
	}
	o.binary = binary
	servers, err := startOrigins(ctx, o.packages)
	if err != nil {
		return err
	}

	collected := results{}
	for round := range o.rounds {
		for _, wl := range chosen {
			if wl.slow && round >= o.slowRounds {
				continue
			}
			for i := range wl.subjects {
				// Each round starts with a different subject.
				subj := wl.subjects[(round+i)%len(wl.subjects)]
				t := &trial{options: o, origins: servers, workload: wl, subject: subj, round: round + 1}
				began := time.Now()
				got, err := t.run(ctx)
				if err != nil {
					return fmt.Errorf("%s: %w", t, errors.Join(err, servers.lastError()))
				}
				collected.add(wl, subj, got)
				fmt.Fprintf(os.Stderr, "%-48s %4.1fs  %s\n", t, time.Since(began).Seconds(), wl.summary(got))
			}
		}
	}
	if o.brief {
		fmt.Print("The figures and verdicts of a brief run mean nothing.\n\n")
	}
	collected.print(os.Stdout, chosen)
	return printEnvironment(ctx, os.Stdout, o, chosen)
}

// selectWorkloads returns the workloads that -work names, each with the subjects that -proxies names.
func selectWorkloads(o options) []*workload {
	var chosen []*workload
	for _, wl := range allWorkloads(o) {
		// Workloads share their lists of subjects, so the list is copied first.
		wl.subjects = slices.DeleteFunc(slices.Clone(wl.subjects), func(s *subject) bool { return !slices.Contains(o.proxies, s.kind) })
		if o.workloadPattern.MatchString(wl.name) && len(wl.subjects) > 0 {
			chosen = append(chosen, wl)
		}
	}
	return chosen
}
