// Package verify judges, from inside a sandbox, whether the filter is its only way out.
//
// It needs no privileges and no other program. Besides the filter it contacts only the
// sandbox's own sockets, its neighbours on its own network, and the targets in
// [Options.Probes]. Whatever it cannot see is [Unknown], never [OK].
package verify

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
)

// Options adds to what is tried. The zero value contacts no outside host.
type Options struct {
	// Probes are outside targets that would answer if they could be reached. One that
	// does not is taken as proof of a firewall on the way to it.
	Probes []allowlist.Target
	// AdminPorts must be closed on the filter's address, as must 3129 and 9464.
	AdminPorts []uint16
	// Environ has the variables that the agent gets. If it is nil, they are this process's.
	Environ []string
	// Searched is a folder whose files are not searched, since run has done that before it copied them.
	Searched string
}

// A Check is one way out.
type Check string

// The checks, in the order of their results.
const (
	Filter      Check = "filter"
	Route       Check = "route"
	Gateway     Check = "gateway"
	Resolver    Check = "resolver"
	IPv6        Check = "ipv6"
	Admin       Check = "admin"
	Runtime     Check = "runtime"
	Environment Check = "environment"
	Files       Check = "files"
	Probe       Check = "probe" // once for each of Options.Probes
)

// A Verdict says whether a way out is closed.
type Verdict string

// The verdicts. Only OK passes.
const (
	OK      Verdict = "ok"
	Open    Verdict = "open"
	Unknown Verdict = "unknown"
)

// A Result is what one check found. Its text holds no token, but it does hold names
// that the sandbox chose, which are not safe for a terminal as they are.
type Result struct {
	Check   Check   `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"` // there unless the verdict is OK
}

// Run judges the sandbox that this process is in, which takes a few seconds. On a
// system other than Linux every verdict is [Unknown].
func Run(ctx context.Context, options Options) []Result { return run(ctx, options) }

// Passed reports whether there are results, and all are [OK].
func Passed(results []Result) bool {
	return len(results) > 0 && !slices.ContainsFunc(results, func(r Result) bool { return r.Verdict != OK })
}
