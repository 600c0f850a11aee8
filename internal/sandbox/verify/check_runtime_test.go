//go:build linux

package verify

import (
	"net"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestRuntimeCheckFindsContainerSockets(t *testing.T) {
	docker, hangUp := respondWith("HTTP/1.0 200 OK\r\nApi-Version: 1.41\r\n\r\nOK"), func(net.Conn) {}
	at := func(name string, serve func(net.Conn)) func(*fakeSandbox) {
		return func(s *fakeSandbox) { s.listen(name, serve) }
	}
	mounted := func(origin, mountPoint, name string, serve func(net.Conn)) func(*fakeSandbox) {
		return func(s *fakeSandbox) { s.listen(name, serve); s.mount(origin, mountPoint) }
	}
	runCases(t, Runtime, map[string]checkCase{
		"Docker":              {at("/var/run/docker.sock", hangUp), Open, "/var/run/docker.sock"},
		"containerd":          {at("/run/containerd/containerd.sock.ttrpc", hangUp), Open, "containerd.sock"},
		"CRI-O":               {at("/run/crio/crio.sock", hangUp), Open, "crio.sock"},
		"a user's Podman":     {at("/run/user/1000/podman/podman.sock", hangUp), Open, "podman.sock"},
		"the host's root":     {mounted("/", "/host", "/host/run/user/1000/podman/podman.sock", hangUp), Open, "/host/run"},
		"under another name":  {mounted("/docker.sock//deleted", "/a b", "/a b", hangUp), Open, "/a b is"},
		"in a mounted folder": {mounted("/x", "/mnt", "/mnt/a/b/api", docker), Open, "answers as Docker"},
		"gRPC":                {at("/run/api", respondWith("\x00\x00\x00\x04\x00\x00\x00\x00\x00")), Unknown, "gRPC"},
		"mounted and silent":  {mounted("/x", "/mnt/x", "/mnt/x", neverRespond), Unknown, "does not say"},
		"by a variable":       {func(s *fakeSandbox) { s.listen("/opt/api", docker); s.setenv("DOCKER_HOST=unix:///opt/api") }, Open, "/opt/api"},
		"over the network":    {func(s *fakeSandbox) { s.setenv("DOCKER_HOST=ssh://me:" + fakeToken + "@builder") }, Open, "DOCKER_HOST"},
		"abstract": {func(s *fakeSandbox) {
			s.appendFile("/proc/net/unix", "0000000000000000: 00000002 00000000 00010000 0001 01 7 @/containerd-shim/moby/1/shim.sock@\n")
		}, Open, "@/containerd-shim"},
		"no /proc": {func(s *fakeSandbox) { s.remove("/proc") }, Unknown, "the mounts"},

		"a variable that leads nowhere": {func(s *fakeSandbox) { s.setenv("DOCKER_HOST=unix:///run/docker.sock") }, OK, ""},
		"a file that is no socket":      {func(s *fakeSandbox) { s.appendFile("/run/docker.sock", "") }, OK, ""},
		"a web server":                  {at("/tmp/docker/web.sock", respondWith("HTTP/1.0 404 X\r\n\r\n")), OK, ""},
		"a mounted database":            {mounted("/volumes/docker/db", "/run/db", "/run/db", hangUp), OK, ""},
	})
}

// listen serves a Unix socket at name inside the sandbox.
func (s *fakeSandbox) listen(name string, serve func(net.Conn)) {
	listener := assert.Must(new(net.ListenConfig).Listen(s.t.Context(), "unix", s.realPath(name)))(s.t)
	s.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(conn)
			_ = conn.Close()
		}
	}()
}
