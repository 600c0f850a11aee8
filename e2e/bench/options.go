//go:build e2e && linux

package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// options holds the settings from the command line.
type options struct {
	rounds          int
	slowRounds      int           // the number of rounds for slow workloads
	duration        time.Duration // the length of one measurement
	workloadPattern *regexp.Regexp
	proxies         []proxyKind
	binary          string
	profileFolder   string // empty if no profiles are kept
	brief           bool
	sizes
}

// sizes holds the settings that -brief reduces.
type sizes struct {
	idleTunnels, manyRules, manySessions, packages int

	settleTime time.Duration // how long a proxy is left alone before its memory is read
}

var (
	fullSizes  = sizes{idleTunnels: 5000, manyRules: 100_000, manySessions: 1000, packages: 200, settleTime: 2 * time.Second}
	briefSizes = sizes{idleTunnels: 100, manyRules: 1000, manySessions: 40, packages: 5, settleTime: 50 * time.Millisecond}
)

func parseFlags() options {
	o := options{rounds: 9, slowRounds: 3, workloadPattern: regexp.MustCompile(""), proxies: allKinds, sizes: fullSizes}
	var names []string
	for _, wl := range allWorkloads(o) {
		names = append(names, wl.name)
	}
	flag.Func("rounds", fmt.Sprintf("the `number` of rounds (default %d, and %d for slow workloads)", o.rounds, o.slowRounds), func(s string) (err error) {
		o.rounds, err = strconv.Atoi(s)
		o.slowRounds = o.rounds
		return err
	})
	flag.DurationVar(&o.duration, "time", 1500*time.Millisecond, "how long one measurement lasts")
	flag.Func("work", "a `regexp` for the start of the workloads' names: "+strings.Join(names, ", "), func(s string) (err error) {
		o.workloadPattern, err = regexp.Compile("^(?:" + s + ")")
		return err
	})
	flag.Func("proxies", fmt.Sprint("the proxies to measure, as a `list` with commas, from ", allKinds), func(s string) (err error) {
		o.proxies, err = parseKinds(s)
		return err
	})
	flag.StringVar(&o.binary, "binary", "", "the `path` of another build of Sandstile")
	flag.StringVar(&o.profileFolder, "profile", "", "build Sandstile with the tag \"profile\", and keep each measurement's profiles in this `folder`")
	flag.BoolVar(&o.brief, "brief", false, "one short round at small sizes, whatever -rounds and -time say; it only shows that the benchmark works")
	os.Args[0] = "e2e/bench/run" // The usage message shows this name.
	flag.Parse()
	if flag.NArg() > 0 || o.rounds < 1 || o.duration <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if o.brief {
		o.rounds, o.slowRounds, o.duration, o.sizes = 1, 1, 100*time.Millisecond, briefSizes
	}
	return o
}
