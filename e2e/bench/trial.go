//go:build e2e && linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	proxyAddress = "127.0.0.1:3128"
	rootsFile    = "roots.pem"  // the origins' CA, in each home
	outputFile   = "output.log" // a proxy's stdout and stderr

	// patience is how long anything may take before it counts as stuck.
	patience = 20 * time.Second
)

// A kind is a program, by its name in -proxies.
type kind string

const (
	noProxy       kind = "none"
	sandstileKind kind = "sandstile"
	squidKind     kind = "squid"         // with one worker, as it comes
	squidsKind    kind = "squid-workers" // with one for each core
	tinyproxyKind kind = "tinyproxy"
)

var kinds = []kind{noProxy, sandstileKind, squidKind, squidsKind, tinyproxyKind}

func parseKinds(list string) (chosen []kind, err error) {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(kinds, kind(name)) {
			return nil, fmt.Errorf("%q is none of %v", name, kinds)
		}
		chosen = append(chosen, kind(name))
	}
	return chosen, nil
}

// A contestant is a column of the table.
type contestant struct {
	name  string
	kind  kind
	proxy proxy // nil for noProxy
}

// A proxy is a program with its settings.
type proxy interface {
	// configure writes its files into a new home.
	configure(context.Context, *trial) error
	command(context.Context, *trial) *exec.Cmd
	// clients returns one for each session, after the first start.
	clients(context.Context, *trial) ([]*client, error)
	// recorded returns how many requests it has on record.
	recorded(context.Context, *trial) (int, error)
	stop(*trial) error
}

// A trial is one work through one contestant, which starts with a new home.
type trial struct {
	options
	origins    *origins
	work       *work
	contestant *contestant
	round      int

	home     home
	running  *exec.Cmd // nil if no proxy runs
	clients  []*client
	requests atomic.Int64  // made since the start
	startUp  time.Duration // from the start until a tunnel had worked
}

func (t *trial) String() string {
	return fmt.Sprintf("round %d, %s, %s", t.round, t.work.name, t.contestant.name)
}

func (t *trial) run(ctx context.Context) (got figures, err error) {
	if t.home, err = newHome(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(t.home))) }()
	if err := t.home.write(rootsFile, t.origins.ca.certPEM); err != nil {
		return nil, err
	}
	if t.contestant.proxy == nil {
		t.clients = []*client{newClient(t, nil, realKey, t.origins.ca.certPEM)}
		return t.work.measure(ctx, t)
	}

	defer func() {
		if err != nil {
			err = errors.Join(err, t.abandon())
		}
	}()
	if err := t.contestant.proxy.configure(ctx, t); err != nil {
		return nil, err
	}
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	if got, err = t.work.measure(ctx, t); err != nil {
		return nil, err
	}
	return got, t.stop(ctx)
}

// start returns once the proxy has carried a tunnel.
func (t *trial) start(ctx context.Context) error {
	log, err := os.Create(t.home.path(outputFile))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := t.contestant.proxy.command(ctx, t)
	cmd.Stdout, cmd.Stderr = log, log

	began := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	t.running = cmd
	t.requests.Store(0)
	if t.clients == nil {
		if t.clients, err = t.contestant.proxy.clients(ctx, t); err != nil {
			return err
		}
	}
	err = onceListening(func() error { return t.clients[0].visit(ctx) })
	t.startUp = time.Since(began)
	return err
}

// stop fails unless the proxy has recorded every request.
func (t *trial) stop(ctx context.Context) error {
	err := eventually(20*time.Millisecond, func() (bool, error) {
		recorded, err := t.contestant.proxy.recorded(ctx, t)
		if made := int(t.requests.Load()); err == nil && recorded < made {
			err = fmt.Errorf("it recorded %d of %d requests", recorded, made)
		}
		return err == nil, err
	})
	if err != nil {
		return err
	}
	defer func() { t.running = nil }()
	return t.contestant.proxy.stop(t)
}

// abandon ends a proxy whose trial has failed, and returns its last words.
func (t *trial) abandon() error {
	var err error
	if t.running != nil {
		err = killFamily(t.running)
	}
	if said, _ := os.ReadFile(t.home.path(outputFile)); len(said) > 0 {
		err = errors.Join(err, fmt.Errorf("the proxy's output ends:\n%s", said[max(0, len(said)-2000):]))
	}
	return err
}

// usage is zero with no proxy.
func (t *trial) usage() (usage, error) {
	if t.running == nil {
		return usage{}, nil
	}
	return usageOf(t.running.Process.Pid)
}

// eventually repeats try until it is done or patience ends, and returns its last error.
func eventually(pause time.Duration, try func() (done bool, err error)) error {
	for began := time.Now(); ; time.Sleep(pause) {
		if done, err := try(); done || time.Since(began) > patience {
			return err
		}
	}
}

// onceListening repeats a call for as long as its connection is refused.
func onceListening(call func() error) error {
	return eventually(time.Millisecond, func() (bool, error) {
		err := call()
		return !errors.Is(err, syscall.ECONNREFUSED), err
	})
}
