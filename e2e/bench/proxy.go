//go:build e2e && linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A proxyKind is a proxy's name in the flag -proxies.
type proxyKind string

const (
	kindNone         proxyKind = "none"
	kindSandstile    proxyKind = "sandstile"
	kindSquid        proxyKind = "squid"         // one worker, which is the default
	kindSquidWorkers proxyKind = "squid-workers" // one worker for each core
	kindTinyproxy    proxyKind = "tinyproxy"
)

var allKinds = []proxyKind{kindNone, kindSandstile, kindSquid, kindSquidWorkers, kindTinyproxy}

func parseKinds(list string) (chosen []proxyKind, err error) {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(allKinds, proxyKind(name)) {
			return nil, fmt.Errorf("%q is none of %v", name, allKinds)
		}
		chosen = append(chosen, proxyKind(name))
	}
	return chosen, nil
}

// A subject is what a trial measures. It is one column of the table.
type subject struct {
	name  string
	kind  proxyKind
	proxy proxy // nil for kindNone
}

// A proxy is a proxy program with its settings.
type proxy interface {
	// configure writes the program's files into the trial's new home.
	configure(context.Context, *trial) error
	// command returns the command that starts the program.
	command(context.Context, *trial) *exec.Cmd
	// clients returns a client for each session. It is called once, after the first start.
	clients(context.Context, *trial) ([]*client, error)
	// recorded returns the number of requests in the program's log or database.
	recorded(context.Context, *trial) (int, error)
	// stop ends the program, and waits for it.
	stop(*trial) error
}

// proxyURL is the URL of a proxy that asks for no password.
var proxyURL = &url.URL{Scheme: "http", Host: proxyAddress}

var proxyAddrPort = netip.MustParseAddrPort(proxyAddress)

// countInFile returns how often text occurs in a file.
func countInFile(path, text string) (int, error) {
	content, err := os.ReadFile(path)
	return bytes.Count(content, []byte(text)), err
}
