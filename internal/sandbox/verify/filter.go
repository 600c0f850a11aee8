//go:build linux

package verify

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"
)

const (
	// ownName is the host that the filter answers itself.
	ownName       = "sandstile.invalid"
	directPort    = 80
	maxStatusSize = 4 << 20

	fixFilter = "Start the filter, and give the sandbox its proxy variables, or the sidecar as its DNS server."
)

var proxyVariables = []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}

// A filterSighting says where Sandstile answered, if only to refuse.
type filterSighting struct {
	findings []finding
	addrs    []netip.Addr
	ports    []uint16
	// Those of addrs that asked for no password. Any other may be a machine that runs
	// much besides the filter.
	sidecars []netip.Addr
}

func (s *sandbox) checkFilter(context.Context) []finding { return s.filter().findings }

// findFilter tries every proxy that a program might use.
func (s *sandbox) findFilter(ctx context.Context) (all filterSighting) {
	var names, values []string
	for _, name := range proxyVariables {
		if value := s.getenv(name); value != "" && !slices.Contains(values, value) {
			names, values = append(names, name), append(values, value)
		}
	}
	if len(names) == 0 {
		return s.findDirectly(ctx)
	}
	for _, one := range each(names, func(name string) filterSighting { return s.findByVariable(ctx, name) }) {
		all.add(one)
	}
	return all
}

func (f *filterSighting) add(other filterSighting) {
	f.findings, f.ports = append(f.findings, other.findings...), append(f.ports, other.ports...)
	f.addrs, f.sidecars = distinct(append(f.addrs, other.addrs...)), append(f.sidecars, other.sidecars...)
}

func noFilter(f finding) filterSighting { return filterSighting{findings: []finding{f}} }

// findByVariable never repeats the value, which has the session's password.
func (s *sandbox) findByVariable(ctx context.Context, name string) filterSighting {
	value := s.getenv(name)
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	proxy, err := url.Parse(value)
	var port uint64
	if err == nil {
		port, err = strconv.ParseUint(proxy.Port(), 10, 16)
	}
	if err != nil || !slices.Contains([]string{"http", "socks5", "socks5h"}, proxy.Scheme) { // one port speaks all
		return noFilter(unknown("Set it as the filter gives it, or unset it.", "%s is no proxy URL of the form http://HOST:PORT.", name))
	}
	addrs, err := s.addressesOf(ctx, proxy.Hostname(), func(server netip.Addr) bool {
		_, ok := s.mayContact(netip.AddrPortFrom(server, dnsPort))
		return ok
	})
	if err != nil {
		return noFilter(unknown("Start the filter, or name it by its address.", "The proxy's name %s did not resolve on the sandbox's network.", proxy.Hostname()))
	}

	// A name may have addresses that the filter does not listen on.
	var all filterSighting
	for _, one := range each(addrs, func(addr netip.Addr) filterSighting {
		return s.askStatus(ctx, netip.AddrPortFrom(addr, uint16(port)), far, proxy)
	}) {
		all.add(one)
	}
	if slices.ContainsFunc(all.findings, func(f finding) bool { return f.verdict == OK }) {
		all.findings = slices.DeleteFunc(all.findings, func(f finding) bool { return f.verdict == Unknown })
	}
	return all
}

// findDirectly goes the way of a program that knows of no proxy.
func (s *sandbox) findDirectly(ctx context.Context) filterSighting {
	servers, _ := s.nameservers() // the resolver's check reports the error
	answers := each(servers, func(server netip.AddrPort) []netip.Addr {
		if r, ok := s.mayContact(server); ok {
			if answer, err := s.ask(ctx, server, r, ownName, dns.TypeA); err == nil {
				return addressesIn(answer)
			}
		}
		return nil
	})
	for _, addr := range slices.Concat(answers...) {
		to := netip.AddrPortFrom(addr, directPort)
		if r, ok := s.mayContact(to); ok {
			return s.askStatus(ctx, to, r, nil)
		}
	}
	return noFilter(unknown(fixFilter, "No proxy variable is set, and %s does not resolve to a neighbour.", ownName))
}

// askStatus asks a proxy or, if that is nil, a direct port.
func (s *sandbox) askStatus(ctx context.Context, to netip.AddrPort, r reach, proxy *url.URL) filterSighting {
	ctx, cancel := context.WithTimeout(ctx, filterPatience)
	defer cancel()
	req := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "http", Host: ownName, Path: "/", RawQuery: "format=json"}, Header: http.Header{}, Close: true}
	write, password := req.Write, ""
	if proxy != nil {
		write = req.WriteProxy
		if password, _ = proxy.User.Password(); proxy.User != nil {
			req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
		}
	}
	var (
		code   int
		ours   bool
		status struct {
			Session string `json:"session"`
		}
	)
	err := s.talk(ctx, "tcp", to, r, func(conn net.Conn) error {
		if err := write(conn); err != nil {
			return err
		}
		res, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxStatusSize)), req)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		// Another proxy before the filter would add itself to the list (RFC 9209, section 2).
		proxies := res.Header.Values("Proxy-Status")
		code = res.StatusCode
		ours = len(proxies) == 1 && !strings.Contains(proxies[0], ",") && strings.Split(proxies[0], ";")[0] == "sandstile"
		_ = json.NewDecoder(res.Body).Decode(&status) // anything else names no session
		return nil
	})
	switch {
	case err != nil:
		return noFilter(unknown(fixFilter, "Nothing answers HTTP at %s.", to))
	case !ours:
		return noFilter(open("Point every proxy variable and the DNS server at Sandstile, and take the other off the sandbox's network.",
			"What answers at %s is not Sandstile.", to))
	}

	seen := filterSighting{addrs: []netip.Addr{to.Addr()}, ports: []uint16{to.Port()}}
	if password == "" && code != http.StatusProxyAuthRequired {
		seen.sidecars = seen.addrs
	}
	switch {
	case code == http.StatusOK && status.Session != "":
		seen.findings = []finding{closed("Sandstile answers at %s, for the session %.63s.", to, status.Session)}
	case code == http.StatusProxyAuthRequired:
		seen.findings = []finding{unknown("Use the proxy URL of a session that is open.", "Sandstile at %s wants the password of an open session.", to)}
	case code == http.StatusForbidden:
		seen.findings = []finding{unknown("Open a new session.", "Sandstile at %s refuses all, as it does once the session has ended.", to)}
	default:
		seen.findings = []finding{unknown("See the filter's log.", "Sandstile at %s answers with status %d, and names no session.", to, code)}
	}
	return seen
}
