//go:build e2e && linux

package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"
)

// A work is a kind of load, which yields a figure for each of its rows.
type work struct {
	name        string // for -work
	title       string
	measure     func(context.Context, *trial) (figures, error)
	rows        []*row
	contestants []*contestant
	intercepts  bool // Squid needs ssl_bump
	slow        bool // it gets fewer rounds
	scales      bool // it compares sizes of Sandstile with its first contestant
}

type figures map[*row]float64

// A row is something that is measured.
type row struct {
	unit        string
	decimals    int
	more        bool // more is better
	ofProxy     bool // it has no meaning without a proxy
	overNoProxy bool // no proxy's median is subtracted
	must        must
}

// A must is the worst that Sandstile's median may be. Its zero value demands nothing.
type must struct {
	timesSquid float64
	figure     float64
}

// scaleTolerance is the share of its speed that many rules or sessions may cost.
const scaleTolerance = 0.1

var (
	tunnelRate      = &row{unit: "a second", more: true, must: must{timesSquid: 1.3}}
	interceptedRate = &row{unit: "a second", more: true, must: must{timesSquid: 1.2}}
	plainRate       = &row{unit: "a second", more: true}
	p99             = &row{unit: "p99, ms", decimals: 1}
	cpuEach         = &row{unit: "CPU µs each", ofProxy: true}
	bulkRate        = &row{unit: "GB/s", decimals: 2, more: true, must: must{timesSquid: 1.8}}
	bulkCPU         = &row{unit: "CPU s per GB", decimals: 2, ofProxy: true, must: must{timesSquid: 0.35}}
	eventDelay      = &row{unit: "µs on its way"}
	addedDelay      = &row{unit: "µs added", ofProxy: true, overNoProxy: true, must: must{timesSquid: 1}}
	idleMemory      = &row{unit: "resident KiB", decimals: 1, must: must{figure: 16}}
	idleDescriptors = &row{unit: "descriptors", decimals: 1, must: must{figure: 2}}
	restMemory      = &row{unit: "resident MiB", decimals: 1, must: must{figure: 40}}
	restart         = &row{unit: "ms until ready", must: must{figure: 150}}
	firstStart      = &row{unit: "ms until ready, first start"}
	installTime     = &row{unit: "s", decimals: 2}
)

func works(o options) []*work {
	none := []*contestant{{"No proxy", noProxy, nil}}
	interceptors := []*contestant{
		{"Sandstile", sandstileKind, sandstile{rules: fewRules, sessions: 1}},
		{"Squid", squidKind, squid{workers: 1}},
	}
	if cores := runtime.NumCPU(); cores > 1 {
		interceptors = append(interceptors, &contestant{fmt.Sprintf("Squid, %d workers", cores), squidsKind, squid{cores}})
	}
	proxies := slices.Concat(interceptors, []*contestant{{"tinyproxy", tinyproxyKind, tinyproxy{}}})
	all, secure := slices.Concat(none, proxies), slices.Concat(none, interceptors)
	sizes := []*contestant{
		{number(fewRules) + " rules, 1 session", sandstileKind, sandstile{rules: fewRules, sessions: 1}},
		{number(o.manyRules) + " rules", sandstileKind, sandstile{rules: o.manyRules, sessions: 1}},
		{number(o.manySessions) + " sessions", sandstileKind, sandstile{rules: fewRules, sessions: o.manySessions}},
	}

	return []*work{{
		name: "tunnels", title: "New tunnels", measure: measureTunnels,
		rows: []*row{tunnelRate, p99, cpuEach}, contestants: all,
	}, {
		name: "bulk", title: "Bulk through one tunnel", measure: measureBulk,
		rows: []*row{bulkRate, bulkCPU}, contestants: all,
	}, {
		name: "intercepted", title: "Intercepted GETs over HTTP/1.1", measure: measureIntercepted(workers),
		rows: []*row{interceptedRate, p99, cpuEach}, contestants: secure, intercepts: true,
	}, {
		name: "stream", title: "A streamed event", measure: measureStream,
		rows: []*row{eventDelay, addedDelay}, contestants: secure, intercepts: true,
	}, {
		name: "plain", title: "Plain HTTP requests", measure: measurePlain,
		rows: []*row{plainRate, p99, cpuEach}, contestants: all,
	}, {
		name: "idle", title: "An idle tunnel, at " + number(o.idleTunnels), measure: measureIdle,
		rows: []*row{idleMemory, idleDescriptors}, contestants: proxies, slow: true,
	}, {
		name: "rest", title: "At rest", measure: measureRest,
		rows: []*row{restMemory, restart, firstStart}, contestants: proxies,
	}, {
		name: "npm", title: "`npm install` of " + number(o.packages) + " packages", measure: measureInstall,
		rows: []*row{installTime}, contestants: all, slow: true,
	}, {
		name: "scale-tunnels", title: "New tunnels", measure: measureTunnels,
		rows: []*row{tunnelRate}, contestants: sizes, scales: true,
	}, {
		// Each session needs a connection, so the other sizes get as many.
		name: "scale-intercepted", title: "Intercepted GETs, on " + number(o.manySessions) + " connections", measure: measureIntercepted(o.manySessions),
		rows: []*row{interceptedRate}, contestants: sizes, scales: true,
	}}
}

func number(n int) string { return humanize.Comma(int64(n)) }
