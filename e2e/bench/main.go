//go:build e2e && linux

// Bench measures Sandstile beside Squid, tinyproxy and no proxy, and prints a
// Markdown table. Run it with e2e/bench/run, which puts it in a namespace of its own.
//
// A work (works.go) is a kind of load, and a contestant (trial.go) is what carries it.
// A trial is one work through one freshly started contestant, and a round has one
// trial of each pair. Any operation that fails ends the run; a missed target does not.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

type options struct {
	rounds     int
	slowRounds int // for the works that take long to set up
	time       time.Duration
	work       *regexp.Regexp
	proxies    []kind
	binary     string
	profiles   string // a folder, or empty to keep none
	brief      bool
	sizes
}

type sizes struct {
	idleTunnels, manyRules, manySessions, packages int

	settle time.Duration // how long a proxy is left alone before its memory is read
}

var (
	fullSizes  = sizes{idleTunnels: 5000, manyRules: 100_000, manySessions: 1000, packages: 200, settle: 2 * time.Second}
	briefSizes = sizes{idleTunnels: 100, manyRules: 1000, manySessions: 40, packages: 5, settle: 50 * time.Millisecond}
)

func main() {
	if err := run(context.Background(), parseFlags()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() options {
	o := options{rounds: 9, slowRounds: 3, work: regexp.MustCompile(""), proxies: kinds, sizes: fullSizes}
	var names []string
	for _, w := range works(o) {
		names = append(names, w.name)
	}
	flag.Func("rounds", fmt.Sprintf("the `number` of rounds (default %d, and %d for slow works)", o.rounds, o.slowRounds), func(s string) (err error) {
		o.rounds, err = strconv.Atoi(s)
		o.slowRounds = o.rounds
		return err
	})
	flag.DurationVar(&o.time, "time", 1500*time.Millisecond, "how long one measurement lasts")
	flag.Func("work", "a `regexp` for the start of the works' names: "+strings.Join(names, ", "), func(s string) (err error) {
		o.work, err = regexp.Compile("^(?:" + s + ")")
		return err
	})
	flag.Func("proxies", fmt.Sprint("the contestants, as a `list` with commas, from ", kinds), func(s string) (err error) {
		o.proxies, err = parseKinds(s)
		return err
	})
	flag.StringVar(&o.binary, "binary", "", "the `path` of another build of Sandstile")
	flag.StringVar(&o.profiles, "profile", "", "build Sandstile with the tag \"profile\", and keep each measurement's profiles in this `folder`")
	flag.BoolVar(&o.brief, "brief", false, "one short round at small sizes, whatever -rounds and -time say; it only shows that the benchmark works")
	os.Args[0] = "e2e/bench/run" // for the usage
	flag.Parse()
	if flag.NArg() > 0 || o.rounds < 1 || o.time <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if o.brief {
		o.rounds, o.slowRounds, o.time, o.sizes = 1, 1, 100*time.Millisecond, briefSizes
	}
	return o
}

func run(ctx context.Context, o options) error {
	chosen := slices.DeleteFunc(works(o), func(w *work) bool {
		w.contestants = slices.DeleteFunc(slices.Clone(w.contestants), func(c *contestant) bool { return !slices.Contains(o.proxies, c.kind) })
		return !o.work.MatchString(w.name) || len(w.contestants) == 0
	})
	if len(chosen) == 0 {
		return errors.New("-work and -proxies leave nothing to measure")
	}
	if err := setUpNamespace(ctx); err != nil {
		return err
	}
	binary, err := share(o.binary)
	if err != nil {
		return err
	}
	o.binary = binary
	hosts, err := startOrigins(ctx, o.packages)
	if err != nil {
		return err
	}

	all := results{}
	for round := range o.rounds {
		for _, w := range chosen {
			if w.slow && round >= o.slowRounds {
				continue
			}
			for turn := range w.contestants {
				c := w.contestants[(round+turn)%len(w.contestants)] // each round starts with another
				t := &trial{options: o, origins: hosts, work: w, contestant: c, round: round + 1}
				began := time.Now()
				got, err := t.run(ctx)
				if err != nil {
					return fmt.Errorf("%s: %w", t, errors.Join(err, hosts.complaint()))
				}
				all.add(w, c, got)
				fmt.Fprintf(os.Stderr, "%-48s %4.1fs  %s\n", t, time.Since(began).Seconds(), w.summary(got))
			}
		}
	}
	if o.brief {
		fmt.Print("The figures of a brief run mean nothing, nor do its verdicts.\n\n")
	}
	all.print(os.Stdout, chosen)
	return describeRun(ctx, os.Stdout, o, chosen)
}
