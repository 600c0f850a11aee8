//go:build e2e && linux

package main

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"os/exec"
)

// tinyproxy implements proxy for tinyproxy. Its configuration is config/tinyproxy.conf.
type tinyproxy struct{}

// tinyproxyLog is in memory, because tinyproxy syncs its log after each line.
const tinyproxyLog = "/dev/shm/tinyproxy.log"

func (tinyproxy) configure(_ context.Context, t *trial) error {
	return errors.Join(
		t.writeConfig("tinyproxy.filter", nil),
		t.writeConfig("tinyproxy.conf", struct {
			Listen netip.AddrPort
			Log    string
		}{proxyAddrPort, tinyproxyLog}),
	)
}

func (tinyproxy) command(ctx context.Context, t *trial) *exec.Cmd {
	return t.home.command(ctx, "tinyproxy", "-d", "-c", t.home.path("tinyproxy.conf"))
}

func (tinyproxy) clients(_ context.Context, t *trial) ([]*client, error) {
	return []*client{newClient(t, proxyURL, "", nil)}, nil
}

func (tinyproxy) recorded(context.Context, *trial) (int, error) {
	return countInFile(tinyproxyLog, "Established connection to host")
}

func (tinyproxy) stop(t *trial) error {
	return errors.Join(killProcessTree(t.cmd), os.Remove(tinyproxyLog))
}
