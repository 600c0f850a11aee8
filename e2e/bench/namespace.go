//go:build e2e && linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// openFiles is each program's limit, if the machine allows so many.
const openFiles = 65536

// namespaceScript makes every IPv4 address lead to this namespace's listeners, and
// every look-up to its DNS server.
const namespaceScript = `
	ip link set lo up
	# Cubic is Linux's default. BBR, where a machine has that instead, paces even loopback.
	ip route add local 0.0.0.0/0 dev lo congctl cubic
	ip route replace local 127.0.0.1 dev lo table local congctl cubic

	# With TIME_WAIT, the search for a free port would soon be all that is measured.
	echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets
	echo 10000 65535 >/proc/sys/net/ipv4/ip_local_port_range

	# Squid's workers meet in these.
	mount -t tmpfs tmpfs /dev/shm
	mount -t tmpfs tmpfs /run
	mkdir -m 777 /run/squid
	# Under systemd, resolv.conf is a link into /run.
	[ -e /etc/resolv.conf ] || install -D /dev/null "$(readlink -m /etc/resolv.conf)"

	cd "$TMPDIR"
	echo 'nameserver 127.0.0.1' >resolv.conf
	echo 'hosts: files dns' >nsswitch.conf
	mount --bind resolv.conf /etc/resolv.conf
	mount --bind nsswitch.conf /etc/nsswitch.conf`

func setUpNamespace(ctx context.Context) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return errors.New("this is no new network namespace: use e2e/bench/run")
		}
	}
	syscall.Umask(0o022) // the proxies' user reads what is written here
	if _, err := output(exec.CommandContext(ctx, "sh", "-ec", namespaceScript)); err != nil {
		return err
	}

	// Children inherit the limit only if it was set expressly.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	files := min(limit.Max, openFiles)
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files})
}

// share copies a program to where the proxies' user can run it.
func share(path string) (string, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	shared := filepath.Join(os.TempDir(), "measured")
	return shared, os.WriteFile(shared, program, 0o755)
}

// output runs a command, and returns what it printed.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd.Args[0], err, out)
	}
	return string(out), nil
}
