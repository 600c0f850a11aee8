//go:build e2e && linux

package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"
)

// A workload is a kind of traffic. Measuring it yields a value for each of its metrics.
type workload struct {
	name          string // the name that the flag -work matches
	title         string // the name that the table shows
	measure       func(context.Context, *trial) (measurements, error)
	metrics       []*metric
	subjects      []*subject
	intercepts    bool // whether the proxy intercepts TLS, for which Squid needs ssl_bump
	slow          bool // whether the set-up is slow, so that it gets fewer rounds
	comparesSizes bool // whether the subjects are sizes of Sandstile, each compared with the first
}

// measurements holds the values of one trial.
type measurements map[*metric]float64

// A metric is a quantity that is measured. It is one row of a table.
type metric struct {
	unit            string
	decimals        int
	higherIsBetter  bool
	proxyOnly       bool // whether the metric is meaningless without a proxy
	subtractNoProxy bool // whether the median without a proxy is subtracted
	target          target
}

// A target is the worst value that Sandstile's median may have. At most one field is set, and the
// zero value demands nothing.
type target struct {
	timesSquid float64 // a multiple of Squid's median
	absolute   float64 // in the metric's unit
}

// scaleTolerance is the fraction of its speed that Sandstile may lose with many rules or sessions.
const scaleTolerance = 0.1

var (
	tunnelRate      = &metric{unit: "a second", higherIsBetter: true, target: target{timesSquid: 1.3}}
	interceptedRate = &metric{unit: "a second", higherIsBetter: true, target: target{timesSquid: 1.2}}
	plainRate       = &metric{unit: "a second", higherIsBetter: true}
	p99             = &metric{unit: "p99, ms", decimals: 1}
	cpuEach         = &metric{unit: "CPU µs each", proxyOnly: true}
	bulkRate        = &metric{unit: "GB/s", decimals: 2, higherIsBetter: true, target: target{timesSquid: 1.8}}
	bulkCPU         = &metric{unit: "CPU s per GB", decimals: 2, proxyOnly: true, target: target{timesSquid: 0.35}}
	eventDelay      = &metric{unit: "µs on its way"}
	addedDelay      = &metric{unit: "µs added", proxyOnly: true, subtractNoProxy: true, target: target{timesSquid: 1}}
	idleMemory      = &metric{unit: "resident KiB", decimals: 1, target: target{absolute: 16}}
	idleDescriptors = &metric{unit: "descriptors", decimals: 1, target: target{absolute: 2}}
	restMemory      = &metric{unit: "resident MiB", decimals: 1, target: target{absolute: 40}}
	restart         = &metric{unit: "ms until ready", target: target{absolute: 150}}
	firstStart      = &metric{unit: "ms until ready, first start"}
	installTime     = &metric{unit: "s", decimals: 2}
)

func allWorkloads(o options) []*workload {
	none := []*subject{{"No proxy", kindNone, nil}}
	interceptors := []*subject{
		{"Sandstile", kindSandstile, sandstile{rules: fewRules, sessions: 1}},
		{"Squid", kindSquid, squid{workers: 1}},
	}
	if cores := runtime.NumCPU(); cores > 1 {
		interceptors = append(interceptors, &subject{fmt.Sprintf("Squid, %d workers", cores), kindSquidWorkers, squid{cores}})
	}
	proxies := slices.Concat(interceptors, []*subject{{"tinyproxy", kindTinyproxy, tinyproxy{}}})
	all, forInterception := slices.Concat(none, proxies), slices.Concat(none, interceptors)
	bySize := []*subject{
		{formatCount(fewRules) + " rules, 1 session", kindSandstile, sandstile{rules: fewRules, sessions: 1}},
		{formatCount(o.manyRules) + " rules", kindSandstile, sandstile{rules: o.manyRules, sessions: 1}},
		{formatCount(o.manySessions) + " sessions", kindSandstile, sandstile{rules: fewRules, sessions: o.manySessions}},
	}

	return []*workload{{
		name: "tunnels", title: "New tunnels", measure: measureTunnels,
		metrics: []*metric{tunnelRate, p99, cpuEach}, subjects: all,
	}, {
		name: "bulk", title: "Bulk through one tunnel", measure: measureBulk,
		metrics: []*metric{bulkRate, bulkCPU}, subjects: all,
	}, {
		name: "intercepted", title: "Intercepted GETs over HTTP/1.1", measure: measureIntercepted(workers),
		metrics: []*metric{interceptedRate, p99, cpuEach}, subjects: forInterception, intercepts: true,
	}, {
		name: "stream", title: "A streamed event", measure: measureStream,
		metrics: []*metric{eventDelay, addedDelay}, subjects: forInterception, intercepts: true,
	}, {
		name: "plain", title: "Plain HTTP requests", measure: measurePlain,
		metrics: []*metric{plainRate, p99, cpuEach}, subjects: all,
	}, {
		name: "idle", title: "An idle tunnel, at " + formatCount(o.idleTunnels), measure: measureIdle,
		metrics: []*metric{idleMemory, idleDescriptors}, subjects: proxies, slow: true,
	}, {
		name: "rest", title: "At rest", measure: measureRest,
		metrics: []*metric{restMemory, restart, firstStart}, subjects: proxies,
	}, {
		name: "npm", title: "`npm install` of " + formatCount(o.packages) + " packages", measure: measureInstall,
		metrics: []*metric{installTime}, subjects: all, slow: true,
	}, {
		name: "scale-tunnels", title: "New tunnels", measure: measureTunnels,
		metrics: []*metric{tunnelRate}, subjects: bySize, comparesSizes: true,
	}, {
		// Each session needs a connection, so the other subjects get the same number.
		name: "scale-intercepted", title: "Intercepted GETs, on " + formatCount(o.manySessions) + " connections", measure: measureIntercepted(o.manySessions),
		metrics: []*metric{interceptedRate}, subjects: bySize, comparesSizes: true,
	}}
}

func formatCount(n int) string { return humanize.Comma(int64(n)) }
