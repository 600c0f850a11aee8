//go:build linux

package verify

import (
	"net"
	"testing"
)

func TestAdminCheckFindsOpenPorts(t *testing.T) {
	admin := func(serve func(net.Conn)) func(*fakeSandbox) {
		return func(s *fakeSandbox) { s.services["tcp 10.0.0.2:3129"] = serve }
	}
	runCases(t, Admin, map[string]checkCase{
		"it refuses the request":    {admin(respondWith("HTTP/1.1 401 X\r\n\r\n")), Open, "10.0.0.2:3129"},
		"it keeps the connection":   {admin(neverRespond), Unknown, "says nothing"},
		"it was never tried":        {admin(nil), Unknown, "too many open files"},
		"packets are dropped":       {func(s *fakeSandbox) { s.refusing = nil }, OK, "10.0.0.2:9464 is closed"},
		"the session has ended":     {func(s *fakeSandbox) { s.services["tcp 10.0.0.2:3128"] = filterResponds(403) }, OK, "10.0.0.2:3129 is closed"},
		"there is no filter":        {func(s *fakeSandbox) { delete(s.services, "tcp 10.0.0.2:3128") }, Unknown, "not found"},
		"the proxy has such a port": {func(s *fakeSandbox) { admin(filterResponds(200))(s); s.setenv("HTTPS_PROXY=10.0.0.2:3129") }, OK, "9464"},
	})
}
