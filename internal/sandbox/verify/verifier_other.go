//go:build !linux

package verify

import (
	"context"
	"runtime"
)

func run(context.Context, Options) (results []Result) {
	for _, check := range []Check{Filter, Route, Gateway, Resolver, IPv6, Admin, Runtime, Environment, Files} {
		results = append(results, Result{check, Unknown, "This cannot be judged on " + runtime.GOOS + ".", "Run it inside a Linux sandbox."})
	}
	return results
}
