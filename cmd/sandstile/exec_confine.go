package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox/confine"
	"github.com/sandstile/sandstile/internal/sandbox/verify"
)

// verifyPause is the time between two rounds of the checks.
const verifyPause = time.Second

// confineSockets decides by nothing in HOME, which an earlier command in the sandbox may have written.
func confineSockets(ctx context.Context, proxyURL string, keepIPv6 bool) error {
	proxy, err := url.Parse(proxyURL)
	if err != nil {
		return errors.New("the export's proxy_url is no URL")
	}
	if err := confine.Sockets(confine.Options{KeepIPv6: keepIPv6 || keepsIPv6(ctx, proxy)}); err != nil {
		return fmt.Errorf("cannot deny IPv6 sockets, which get past a firewall (%w): turn IPv6 off on the sandbox's interfaces, or give --keep-ipv6", err)
	}
	return nil
}

// keepsIPv6 reports whether the filter is reached only over IPv6, or is on loopback. In that case the
// sandbox has no other interface, or a user is trying exec on the machine where serve runs.
func keepsIPv6(ctx context.Context, proxy *url.URL) bool {
	if addr, err := netip.ParseAddr(proxy.Hostname()); err == nil {
		return !addr.Unmap().Is4() || addr.IsLoopback()
	}
	answers := func(network string) bool {
		dialer := net.Dialer{Timeout: exportSilence}
		conn, err := dialer.DialContext(ctx, network, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
		if err == nil {
			_ = conn.Close()
		}
		return err == nil
	}
	return proxy.Hostname() == "localhost" || answers("tcp6") && !answers("tcp4")
}

// awaitPass runs the checks in this process, so they meet what the command will. It repeats
// them until the deadline, because a cluster may enforce its policies only some seconds after a pod starts.
func awaitPass(ctx context.Context, options verify.Options, deadline time.Time) error {
	for told := false; ; told = true {
		results := verify.Run(ctx, options)
		failure := failureOf(results)
		if failure == nil {
			say("The sandbox passed every check.")
			return nil
		}
		if !time.Now().Before(deadline) || slices.ContainsFunc(results, failsForGood) {
			for _, r := range results {
				printVerdict(os.Stderr, r)
			}
			return fmt.Errorf("the command was not started, because %w", failure)
		}
		if !told {
			say("Checking again until --wait is over, because %v.", failure)
		}
		select {
		case <-time.After(verifyPause):
		case <-ctx.Done():
			return errors.New("interrupted while checking the sandbox")
		}
	}
}

// failsForGood reports whether a check found something that no firewall will close.
func failsForGood(r verify.Result) bool {
	return r.Verdict == verify.Open && slices.Contains([]verify.Check{verify.Runtime, verify.Environment, verify.Files}, r.Check)
}
