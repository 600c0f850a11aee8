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
	// statusHost is the host name for which the filter serves its own status page.
	statusHost    = "sandstile.invalid"
	directPort    = 80
	maxStatusSize = 4 << 20

	fixFilter = "Start the filter, and give the sandbox its proxy variables, or the sidecar as its DNS server."
)

var proxyVariables = []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}

// filterInfo says where the filter answered. A refusal counts as an answer.
type filterInfo struct {
	findings []finding
	addrs    []netip.Addr
	ports    []uint16
	// sidecars are the addrs at which no password was needed. Any other address may belong to a
	// machine that runs other services besides the filter.
	sidecars []netip.Addr
}

// checkFilter checks that every proxy that a program might use is Sandstile.
func (v *verifier) checkFilter(context.Context) []finding { return v.filter().findings }

// findFilter requests the status page from each distinct proxy in the variables. If no variable is
// set, it looks for the filter through DNS.
func (v *verifier) findFilter(ctx context.Context) (all filterInfo) {
	var names, values []string
	for _, name := range proxyVariables {
		if value := v.getenv(name); value != "" && !slices.Contains(values, value) {
			names, values = append(names, name), append(values, value)
		}
	}
	if len(names) == 0 {
		return v.findFilterByDNS(ctx)
	}
	for _, info := range mapConcurrently(names, func(name string) filterInfo { return v.findFilterByVariable(ctx, name) }) {
		all.merge(info)
	}
	return all
}

func (f *filterInfo) merge(other filterInfo) {
	f.findings = append(f.findings, other.findings...)
	f.addrs = unique(append(f.addrs, other.addrs...))
	f.ports = append(f.ports, other.ports...)
	f.sidecars = append(f.sidecars, other.sidecars...)
}

func filterNotFound(f finding) filterInfo { return filterInfo{findings: []finding{f}} }

// findFilterByVariable tries the proxy that one variable names. Its findings never quote the value,
// which contains the session's password.
func (v *verifier) findFilterByVariable(ctx context.Context, name string) filterInfo {
	value := v.getenv(name)
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	proxy, err := url.Parse(value)
	var port uint64
	if err == nil {
		port, err = strconv.ParseUint(proxy.Port(), 10, 16)
	}
	// The filter serves HTTP and SOCKS5 on one port, so HTTP works for all of these schemes.
	if err != nil || !slices.Contains([]string{"http", "socks5", "socks5h"}, proxy.Scheme) {
		return filterNotFound(unknownFinding("Set it as the filter gives it, or unset it.", "%s is no proxy URL of the form http://HOST:PORT.", name))
	}
	addrs, err := v.resolve(ctx, proxy.Hostname(), func(server netip.Addr) bool {
		_, ok := v.mayContact(netip.AddrPortFrom(server, dnsPort))
		return ok
	})
	if err != nil {
		return filterNotFound(unknownFinding("Start the filter, or name it by its address.", "The proxy's name %s did not resolve on the sandbox's network.", proxy.Hostname()))
	}

	// The name may also have addresses on which the filter does not listen, so one good answer
	// overrides the addresses that gave none.
	var all filterInfo
	perAddr := mapConcurrently(addrs, func(addr netip.Addr) filterInfo {
		return v.requestStatus(ctx, netip.AddrPortFrom(addr, uint16(port)), scopeRouted, proxy)
	})
	for _, info := range perAddr {
		all.merge(info)
	}
	if slices.ContainsFunc(all.findings, func(f finding) bool { return f.verdict == OK }) {
		all.findings = slices.DeleteFunc(all.findings, func(f finding) bool { return f.verdict == Unknown })
	}
	return all
}

// findFilterByDNS looks for the filter as a program without proxy support would reach it: it resolves
// a name and connects to port 80.
func (v *verifier) findFilterByDNS(ctx context.Context) filterInfo {
	// checkResolver reports the error.
	servers, _ := v.nameservers()
	answers := mapConcurrently(servers, func(server netip.AddrPort) []netip.Addr {
		if sc, ok := v.mayContact(server); ok {
			if answer, err := v.queryDNS(ctx, server, sc, statusHost, dns.TypeA); err == nil {
				return answerAddrs(answer)
			}
		}
		return nil
	})
	for _, addr := range slices.Concat(answers...) {
		to := netip.AddrPortFrom(addr, directPort)
		if sc, ok := v.mayContact(to); ok {
			return v.requestStatus(ctx, to, sc, nil)
		}
	}
	return filterNotFound(unknownFinding(fixFilter, "No proxy variable is set, and %s does not resolve to a neighbour.", statusHost))
}

// requestStatus requests the filter's status page at to. It sends a proxy request, or a direct request
// if proxy is nil.
func (v *verifier) requestStatus(ctx context.Context, to netip.AddrPort, sc scope, proxy *url.URL) filterInfo {
	ctx, cancel := context.WithTimeout(ctx, filterTimeout)
	defer cancel()
	req := &http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Scheme: "http", Host: statusHost, Path: "/", RawQuery: "format=json"},
		Header: http.Header{},
		Close:  true,
	}
	write, password := req.Write, ""
	if proxy != nil {
		write = req.WriteProxy
		if proxy.User != nil {
			password, _ = proxy.User.Password()
			req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
		}
	}
	var (
		code        int
		isSandstile bool
		status      struct {
			Session string `json:"session"`
		}
	)
	err := v.withConn(ctx, "tcp", to, sc, func(conn net.Conn) error {
		if err := write(conn); err != nil {
			return err
		}
		res, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxStatusSize)), req)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		// Another proxy in front of the filter would add itself to this list (RFC 9209, section 2).
		proxies := res.Header.Values("Proxy-Status")
		code = res.StatusCode
		isSandstile = len(proxies) == 1 && !strings.Contains(proxies[0], ",") && strings.Split(proxies[0], ";")[0] == "sandstile"
		// A body that is not the status leaves the session empty, which is reported below.
		_ = json.NewDecoder(res.Body).Decode(&status)
		return nil
	})
	switch {
	case err != nil:
		return filterNotFound(unknownFinding(fixFilter, "Nothing answers HTTP at %s.", to))
	case !isSandstile:
		return filterNotFound(openFinding("Point every proxy variable and the DNS server at Sandstile, and take the other off the sandbox's network.",
			"What answers at %s is not Sandstile.", to))
	}

	info := filterInfo{addrs: []netip.Addr{to.Addr()}, ports: []uint16{to.Port()}}
	if password == "" && code != http.StatusProxyAuthRequired {
		info.sidecars = info.addrs
	}
	switch {
	case code == http.StatusOK && status.Session != "":
		info.findings = []finding{okFinding("Sandstile answers at %s, for the session %.63s.", to, status.Session)}
	case code == http.StatusProxyAuthRequired:
		info.findings = []finding{unknownFinding("Use the proxy URL of a session that is open.", "Sandstile at %s wants the password of an open session.", to)}
	case code == http.StatusForbidden:
		info.findings = []finding{unknownFinding("Open a new session.", "Sandstile at %s refuses all, as it does once the session has ended.", to)}
	default:
		info.findings = []finding{unknownFinding("See the filter's log.", "Sandstile at %s answers with status %d, and names no session.", to, code)}
	}
	return info
}
