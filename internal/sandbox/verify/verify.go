// Package verify checks, from inside a sandbox, that the filter is the sandbox's only way out.
//
// It needs no privileges and no other program. Besides the filter, it contacts only the sandbox's own
// sockets, the neighbours on the sandbox's network, and the targets in [Options.Probes]. Whatever it
// cannot inspect is [Unknown], never [OK].
//
// Start reading at runChecks in verifier.go. Each check has a file named check_*.go.
package verify

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
)

// Options configure [Run]. With the zero value, no outside host is contacted.
type Options struct {
	// Probes are outside targets that are known to answer if they can be reached. A target that does
	// not answer is taken as proof of a firewall on the path to it.
	Probes []allowlist.Target
	// AdminPorts are ports that must be closed on the filter's address, besides 3129 and 9464.
	AdminPorts []uint16
	// Environ holds the variables that the agent will get. If it is nil, this process's are used.
	Environ []string
	// SkipFolder is a folder that the files check skips, because `sandstile run` searched its files
	// before it copied them in.
	SkipFolder string
}

// A Check names one possible way out of a sandbox.
type Check string

// These are the checks, in the order of their results.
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
	Probe       Check = "probe" // one result for each of Options.Probes
)

// A Verdict says whether a way out is closed.
type Verdict string

// These are the verdicts. Only OK passes.
const (
	OK      Verdict = "ok"
	Open    Verdict = "open"
	Unknown Verdict = "unknown"
)

// A Result is what one check found. Its text contains no token, but it does contain names that the
// sandbox chose, so it must be sanitised before it is written to a terminal.
type Result struct {
	Check   Check   `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"` // empty if the verdict is OK
}

// Run checks the sandbox that this process runs in, which takes a few seconds. On systems other than
// Linux, every verdict is [Unknown].
func Run(ctx context.Context, options Options) []Result { return run(ctx, options) }

// Passed reports whether there are results, and all are [OK].
func Passed(results []Result) bool {
	return len(results) > 0 && !slices.ContainsFunc(results, func(r Result) bool { return r.Verdict != OK })
}
