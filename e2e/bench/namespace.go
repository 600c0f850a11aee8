//go:build e2e && linux

package main

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"syscall"
)

// maxOpenFiles is each program's limit on open files, unless the machine's hard limit is lower.
const maxOpenFiles = 65536

// namespaceScript routes every IPv4 address to this namespace's listeners, and every lookup to its DNS
// server.
const namespaceScript = `
	ip link set lo up
	# Cubic is Linux's default. BBR, where a machine has that instead, paces even loopback.
	ip route add local 0.0.0.0/0 dev lo congctl cubic
	ip route replace local 127.0.0.1 dev lo table local congctl cubic

	# With TIME_WAIT, the search for a free port would soon be all that is measured.
	echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets
	echo 10000 65535 >/proc/sys/net/ipv4/ip_local_port_range

	# Squid's workers communicate through these folders.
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

// setUpNamespace fails unless the network namespace is new, so that it never changes a real network.
func setUpNamespace(ctx context.Context) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range interfaces {
		if link.Flags&net.FlagUp != 0 {
			return errors.New("this is not a new network namespace: use e2e/bench/run")
		}
	}
	syscall.Umask(0o022) // The proxies' user must be able to read this program's files.
	if _, err := combinedOutput(exec.CommandContext(ctx, "sh", "-ec", namespaceScript)); err != nil {
		return err
	}

	// Go restores the original limit in child processes, unless the program has set one explicitly.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	files := min(limit.Max, maxOpenFiles)
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files})
}
