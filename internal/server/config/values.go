package config

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/duration"
)

const dnsPort = 53

// optional adapts a parser to a field in which nil means that the key is absent.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(s string) (*T, error) {
		parsed, err := parse(s)
		return &parsed, err
	}
}

func parseString(s string) (string, error) { return s, nil }

func parseStandInVariable(name string) (string, error) {
	if environment.IsReservedVariable(name) {
		return "", fmt.Errorf("the sandbox needs %s for something else: choose another name", name)
	}
	return name, nil
}

func parseAddress(s string) (string, error) { return s, CheckAddress(s) }

// parseAdminHost ignores a port, since only the name in a Host header is checked.
func parseAdminHost(s string) (allowlist.Host, error) {
	target, err := allowlist.ParseTarget(s, 1)
	return target.Host, err
}

func parseDuration(s string) (time.Duration, error) {
	d, err := duration.Parse(s)
	return time.Duration(d), err
}

func parsePositiveDuration(s string) (time.Duration, error) {
	d, err := parseDuration(s)
	if err == nil && d == 0 {
		err = errors.New("it must be longer than 0s")
	}
	return d, err
}

func parseRetention(s string) (time.Duration, error) {
	if _, err := duration.ParseAge(s); err != nil {
		return 0, err
	}
	return parsePositiveDuration(s)
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%+.40q is neither true nor false", s)
}

func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(s, "_", ""))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%+.40q is no whole number above zero", s)
	}
	return n, nil
}

func parseRange(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Prefix(addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, fmt.Errorf("%+.80q is no address or range, like 203.0.114.0/24", s)
	}
	return prefix, nil
}

func parseDNSServer(s string) (netip.AddrPort, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return netip.AddrPortFrom(addr, dnsPort), nil
	}
	server, err := netip.ParseAddrPort(s)
	if err != nil || server.Port() == 0 {
		return server, fmt.Errorf("%+.80q is no server's address: write one like 192.0.2.53 or 192.0.2.53:53, not a name", s)
	}
	return server, nil
}

// parseNoProxy returns a name, address or range in the form that the filter expects.
func parseNoProxy(s string) (string, error) {
	if _, err := netip.ParsePrefix(s); err == nil {
		return s, nil
	}
	if strings.HasPrefix(s, ".") {
		s = "*" + s
	}
	rule, err := allowlist.ParseRule(s)
	if err != nil || rule.HasPath() || rule.Tool() != "" || strings.HasSuffix(s, ":*") {
		return "", errors.New("an item is no name, address or range, like corp.example or 203.0.114.0/24")
	}
	canonical := rule.String()
	if strings.HasSuffix(canonical, "]") { // An IPv6 address without a port has no brackets.
		return strings.Trim(canonical, "[]"), nil
	}
	return canonical, nil
}

// parseProxyURL does not quote the URL in its errors, since the URL may contain a password.
func parseProxyURL(s string) (*url.URL, error) {
	u, err := url.Parse(s)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("write it like http://user:password@proxy.example:8080, with special characters in the password percent-encoded")
	}
	if _, err := allowlist.ParseTarget(u.Host, 1); err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
		return nil, errors.New("it must start with http://, https:// or socks5://")
	}
	return u, nil
}

// dockerSize matches a size as Docker writes it, where 2g is 2 GiB.
var dockerSize = regexp.MustCompile(`(?i)^[0-9.]+[kmg]$`)

// sizeAtLeast returns a parser for sizes of at least minMiB mebibytes.
func sizeAtLeast(minMiB uint64) func(string) (int64, error) {
	return func(s string) (int64, error) {
		text := s
		if dockerSize.MatchString(s) {
			text += "iB"
		}
		size, err := humanize.ParseBytes(text)
		if err != nil || size < minMiB<<20 || size > math.MaxInt64 {
			return 0, fmt.Errorf("%+.40q is no size of %dMiB or more, like 512MiB", s, minMiB)
		}
		return int64(size), nil
	}
}

var botName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9-]*(\[bot\])?$`)

func parseBot(s string) (string, error) {
	if !botName.MatchString(s) {
		return "", fmt.Errorf("%+.80q is no bot's name on GitHub, like dependabot", s)
	}
	return s, nil
}
