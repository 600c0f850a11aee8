//go:build e2e && linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

var peerURL = &url.URL{Scheme: "http", Host: proxyAddress}

type squid struct{ workers int }

func (s squid) configure(ctx context.Context, t *trial) error {
	certgen, err := exec.LookPath("security_file_certgen")
	if err != nil {
		return err
	}
	ca, err := newAuthority("Squid's root")
	if err != nil {
		return err
	}
	if _, err := output(t.home.command(ctx, certgen, "-c", "-s", t.home.path("certificates"), "-M", "4MB")); err != nil {
		return err
	}
	return errors.Join(
		t.home.write("ca.pem", slices.Concat(ca.certPEM, ca.keyPEM)),
		t.render("squid.conf", struct {
			Workers int
			Helpers string
		}{s.workers, filepath.Dir(certgen)}),
	)
}

func (s squid) command(ctx context.Context, t *trial) *exec.Cmd {
	mode := "-N" // no master process
	if s.workers > 1 {
		mode = "--foreground"
	}
	return t.home.command(ctx, "squid", mode, "-d1", "-f", t.home.path("squid.conf"))
}

// clients waits for every worker, or the first would get all of the connections.
func (s squid) clients(_ context.Context, t *trial) ([]*client, error) {
	ca, err := os.ReadFile(t.home.path("ca.pem"))
	if err == nil && s.workers > 1 {
		err = eventually(time.Millisecond, func() (bool, error) {
			ready, err := count(t.home.path("cache.log"), "Accepting ")
			if ready < s.workers {
				return false, errors.Join(err, fmt.Errorf("%d of %d workers have started", ready, s.workers))
			}
			return true, nil
		})
	}
	return []*client{newClient(t, peerURL, "made-up-stand-in", ca)}, err
}

func (squid) recorded(_ context.Context, t *trial) (int, error) {
	return count(t.home.path("access.log"), " HIER_DIRECT/")
}

func (squid) stop(t *trial) error { return killFamily(t.running) }

type tinyproxy struct{}

// tinyproxyLog is in memory, for the reason given in its configuration.
const tinyproxyLog = "/dev/shm/tinyproxy.log"

func (tinyproxy) configure(_ context.Context, t *trial) error {
	return errors.Join(
		t.render("tinyproxy.filter", nil),
		t.render("tinyproxy.conf", struct {
			Listen netip.AddrPort
			Log    string
		}{proxyEndpoint, tinyproxyLog}),
	)
}

func (tinyproxy) command(ctx context.Context, t *trial) *exec.Cmd {
	return t.home.command(ctx, "tinyproxy", "-d", "-c", t.home.path("tinyproxy.conf"))
}

func (tinyproxy) clients(_ context.Context, t *trial) ([]*client, error) {
	return []*client{newClient(t, peerURL, "", nil)}, nil
}

func (tinyproxy) recorded(context.Context, *trial) (int, error) {
	return count(tinyproxyLog, "Established connection to host")
}

func (tinyproxy) stop(t *trial) error {
	return errors.Join(killFamily(t.running), os.Remove(tinyproxyLog))
}

// count returns how often a file has some text.
func count(path, text string) (int, error) {
	content, err := os.ReadFile(path)
	return bytes.Count(content, []byte(text)), err
}
