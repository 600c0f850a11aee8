//go:build e2e && linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// squid implements proxy for Squid. Its configuration is config/squid.conf.
type squid struct{ workers int }

func (s squid) configure(ctx context.Context, t *trial) error {
	certgen, err := exec.LookPath("security_file_certgen")
	if err != nil {
		return err
	}
	ca, err := newCA("Squid's root")
	if err != nil {
		return err
	}
	if _, err := combinedOutput(t.home.command(ctx, certgen, "-c", "-s", t.home.path("certificates"), "-M", "4MB")); err != nil {
		return err
	}
	return errors.Join(
		t.home.write("ca.pem", slices.Concat(ca.certPEM, ca.keyPEM)),
		t.writeConfig("squid.conf", struct {
			Workers int
			Helpers string
		}{s.workers, filepath.Dir(certgen)}),
	)
}

func (s squid) command(ctx context.Context, t *trial) *exec.Cmd {
	mode := "-N" // With this flag, Squid starts no master process.
	if s.workers > 1 {
		mode = "--foreground"
	}
	return t.home.command(ctx, "squid", mode, "-d1", "-f", t.home.path("squid.conf"))
}

// clients waits until every worker has started. Otherwise the first would get all connections.
func (s squid) clients(_ context.Context, t *trial) ([]*client, error) {
	ca, err := os.ReadFile(t.home.path("ca.pem"))
	if err == nil && s.workers > 1 {
		err = poll(time.Millisecond, func() (bool, error) {
			ready, err := countInFile(t.home.path("cache.log"), "Accepting ")
			if ready < s.workers {
				return false, errors.Join(err, fmt.Errorf("%d of %d workers have started", ready, s.workers))
			}
			return true, nil
		})
	}
	return []*client{newClient(t, proxyURL, "made-up-stand-in", ca)}, err
}

func (squid) recorded(_ context.Context, t *trial) (int, error) {
	return countInFile(t.home.path("access.log"), " HIER_DIRECT/")
}

func (squid) stop(t *trial) error { return killProcessTree(t.cmd) }
