//go:build e2e && linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	proxyAddress = "127.0.0.1:3128"
	rootsFile    = "roots.pem"  // the origins' CA certificate, in the trial's home
	outputFile   = "output.log" // the proxy's stdout and stderr

	// timeout is how long anything may take before it counts as stuck.
	timeout = 20 * time.Second
)

// A trial runs one workload through one subject, which starts with a new home.
type trial struct {
	options
	origins  *origins
	workload *workload
	subject  *subject
	round    int

	home        home
	cmd         *exec.Cmd // nil while no proxy runs
	clients     []*client
	requests    atomic.Int64  // the number of requests since the proxy started
	startupTime time.Duration // the time from the proxy's start until its first working tunnel
}

func (t *trial) String() string {
	return fmt.Sprintf("round %d, %s, %s", t.round, t.workload.name, t.subject.name)
}

// run starts the proxy, measures the workload and stops the proxy.
func (t *trial) run(ctx context.Context) (got measurements, err error) {
	t.home, err = newHome()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(t.home))) }()
	if err := t.home.write(rootsFile, t.origins.ca.certPEM); err != nil {
		return nil, err
	}
	if t.subject.proxy == nil {
		t.clients = []*client{newClient(t, nil, realKey, t.origins.ca.certPEM)}
		return t.workload.measure(ctx, t)
	}

	defer func() {
		if err != nil {
			err = errors.Join(err, t.abort())
		}
	}()
	if err := t.subject.proxy.configure(ctx, t); err != nil {
		return nil, err
	}
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	got, err = t.workload.measure(ctx, t)
	if err != nil {
		return nil, err
	}
	return got, t.stop(ctx)
}

// start starts the proxy, and returns once a tunnel through it has worked.
func (t *trial) start(ctx context.Context) error {
	log, err := os.Create(t.home.path(outputFile))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := t.subject.proxy.command(ctx, t)
	cmd.Stdout, cmd.Stderr = log, log

	began := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	t.cmd = cmd
	t.requests.Store(0)
	if t.clients == nil {
		t.clients, err = t.subject.proxy.clients(ctx, t)
		if err != nil {
			return err
		}
	}
	err = retryWhileRefused(func() error { return t.clients[0].openAndCloseTunnel(ctx) })
	t.startupTime = time.Since(began)
	return err
}

// stop waits until the proxy has recorded every request, and then stops it.
func (t *trial) stop(ctx context.Context) error {
	err := poll(20*time.Millisecond, func() (bool, error) {
		recorded, err := t.subject.proxy.recorded(ctx, t)
		if made := int(t.requests.Load()); err == nil && recorded < made {
			err = fmt.Errorf("the proxy recorded %d of %d requests", recorded, made)
		}
		return err == nil, err
	})
	if err != nil {
		return err
	}
	defer func() { t.cmd = nil }()
	return t.subject.proxy.stop(t)
}

// abort kills the proxy after a failure, and returns the end of its output as an error.
func (t *trial) abort() error {
	var err error
	if t.cmd != nil {
		err = killProcessTree(t.cmd)
	}
	if output, _ := os.ReadFile(t.home.path(outputFile)); len(output) > 0 {
		err = errors.Join(err, fmt.Errorf("the proxy's output ends:\n%s", output[max(0, len(output)-2000):]))
	}
	return err
}

// usage returns the proxy's use of resources, which is zero if there is no proxy.
func (t *trial) usage() (usage, error) {
	if t.cmd == nil {
		return usage{}, nil
	}
	return readUsage(t.cmd.Process.Pid)
}

// poll repeats try until it is done or the timeout has passed, and returns its last error.
func poll(pause time.Duration, try func() (done bool, err error)) error {
	for began := time.Now(); ; time.Sleep(pause) {
		if done, err := try(); done || time.Since(began) > timeout {
			return err
		}
	}
}

// retryWhileRefused repeats call for as long as its connection is refused.
func retryWhileRefused(call func() error) error {
	return poll(time.Millisecond, func() (bool, error) {
		err := call()
		return !errors.Is(err, syscall.ECONNREFUSED), err
	})
}
