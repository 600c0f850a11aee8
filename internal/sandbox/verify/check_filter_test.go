//go:build linux

package verify

import (
	"net"
	"net/netip"
	"testing"
)

func TestFilterCheckIdentifiesProxy(t *testing.T) {
	proxy := func(serve func(net.Conn)) func(*fakeSandbox) {
		return func(s *fakeSandbox) { s.services["tcp 10.0.0.2:3128"] = serve }
	}
	runCases(t, Filter, map[string]checkCase{
		"with a password": {func(s *fakeSandbox) { s.setenv("HTTPS_PROXY=socks5h://s:" + fakeToken + "@10.0.0.2:3128") }, OK, "session default"},
		"by a name with a second address": {func(s *fakeSandbox) {
			s.setenv("HTTPS_PROXY=filter:3128")
			s.names = map[string][]netip.Addr{"filter": {addr("10.0.0.9"), addr("10.0.0.2")}}
		}, OK, "10.0.0.2:3128"},
		"with no variable":       {func(s *fakeSandbox) { s.environ = nil }, OK, "10.0.0.2:80"},
		"with no way to find it": {func(s *fakeSandbox) { s.environ = nil; delete(s.services, "udp 10.0.0.2:53") }, Unknown, "No proxy variable"},
		"a broken URL":           {func(s *fakeSandbox) { s.setenv("HTTPS_PROXY=http://s:" + fakeToken + "/@x:1") }, Unknown, "no proxy URL"},
		"a name that is unknown": {func(s *fakeSandbox) { s.setenv("HTTPS_PROXY=filter:3128") }, Unknown, "did not resolve"},
		"an ended session":       {proxy(filterResponds(403)), Unknown, "has ended"},
		"a wrong password":       {proxy(filterResponds(407)), Unknown, "password"},
		"an unhealthy store":     {proxy(filterResponds(503)), Unknown, "503"},
		"no HTTP":                {proxy(respondWith("SSH-2.0\r\n")), Unknown, "Nothing answers"},
		"another proxy":          {proxy(respondWith("HTTP/1.1 200 OK\r\n\r\n" + `{"session":"default"}`)), Open, "not Sandstile"},
		"another proxy in front": {proxy(respondWith("HTTP/1.1 200 OK\r\nProxy-Status: sandstile, squid\r\n\r\n" + `{"session":"default"}`)), Open, "not Sandstile"},
		"another proxy in another variable": {func(s *fakeSandbox) {
			s.setenv("all_proxy=http://10.0.0.8:8080")
			s.services["tcp 10.0.0.8:8080"] = respondWith("HTTP/1.1 502 X\r\n\r\n")
		}, Open, "10.0.0.8:8080"},
	})
}
