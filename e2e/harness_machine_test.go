//go:build e2e

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// realKey plays the user's real credential. No sandbox may see it, and no command may print it.
const realKey = "made-up-real-key-0123456789"

// These paths are relative to a machine's home.
const (
	configFile  = ".config/sandstile/config.yaml"
	stateFolder = ".local/state/sandstile"
)

// A machine is a user's computer: a new home folder, in which scripts and `sandstile serve` run.
// The embedded Net gives the test hosts their addresses, and logs the DNS lookups. The CA that
// signs their certificates is in the home's file system-roots.pem.
type machine struct {
	*testnet.Net
	t        testing.TB
	home     string
	engine   sandbox.EngineName // empty until startEngine is called
	serveCmd *exec.Cmd          // nil while serve is stopped
	ulimit   string             // arguments of ulimit, applied when serve starts
}

// newMachine returns a machine on which serve runs with no configuration file.
func newMachine(t testing.TB) *machine {
	m := newStoppedMachine(t)
	m.startServe()
	return m
}

// newMachineWithConfig returns a machine on which serve runs with the given configuration.
func newMachineWithConfig(t testing.TB, config string) *machine {
	m := newStoppedMachine(t)
	m.writeFile(configFile, config)
	m.startServe()
	return m
}

// newStoppedMachine returns a machine on which serve has not been started.
func newStoppedMachine(t testing.TB) *machine {
	m := &machine{Net: testnet.New(t), t: t, home: t.TempDir()}
	startResolver(t, m.ServeDNS)
	m.writeFile("system-roots.pem", string(m.CA.PEM()))
	t.Cleanup(m.stopServe)
	return m
}

// forSubtest returns a copy of the machine that reports failures to t. Only the original may start
// and stop serve.
func (m *machine) forSubtest(t testing.TB) *machine {
	return &machine{Net: m.Net, t: t, home: m.home, engine: m.engine}
}

// parallelSubtest runs test on the same machine, in parallel with the other such subtests of t.
func (m *machine) parallelSubtest(t *testing.T, name string, test func(*machine)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(m.forSubtest(t))
	})
}

// writeFile writes a file in the home, and creates its folder if necessary.
func (m *machine) writeFile(name, content string) {
	path := filepath.Join(m.home, name)
	assert.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NoError(m.t, os.WriteFile(path, []byte(content), 0o600))
}

// checksum returns the SHA-256 of a file in the home, in hexadecimal.
func (m *machine) checksum(name string) string {
	return fmt.Sprintf("%x", sha256.Sum256(assert.Must(os.ReadFile(filepath.Join(m.home, name)))(m.t)))
}

// stateFile returns the absolute path of a file in serve's state folder.
func (m *machine) stateFile(name string) string { return filepath.Join(m.home, stateFolder, name) }

// serveHTTPS starts a test host on port 443.
func (m *machine) serveHTTPS(name string, handler http.HandlerFunc) {
	m.serveHost(name, "https", &http.Server{Handler: handler})
}

// serveHost starts a test host at the address that name resolves to. The scheme is "http" or
// "https", and selects the port.
func (m *machine) serveHost(name, scheme string, config *http.Server) {
	port := map[string]string{"http": ":80", "https": ":443"}[scheme]
	server := &httptest.Server{
		Listener: assert.Must(new(net.ListenConfig).Listen(m.t.Context(), "tcp", m.Addr(name).String()+port))(m.t),
		Config:   config,
	}
	if scheme == "https" {
		server.TLS = &tls.Config{Certificates: []tls.Certificate{m.CA.Issue(name)}, NextProtos: []string{"h2", "http/1.1"}}
		server.StartTLS()
	} else {
		server.Start()
	}
	m.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
}
