//go:build e2e

// Package e2e tests the built program with real tools, the system's resolver and
// real dials. Run it with e2e/run, which puts it in a namespace of its own.
package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const realKey = "made-up-real-key-0123456789"

func TestMain(m *testing.M) {
	if err := setUpNamespace(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// setUpNamespace makes every IPv4 address lead to this namespace's listeners,
// without giving the machine those addresses.
func setUpNamespace() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return errors.New("this is no new network namespace: run the tests with e2e/run")
		}
	}
	out, err := exec.CommandContext(context.Background(), "sh", "-ec", `
		ip link set lo up
		ip route add local 0.0.0.0/0 dev lo
		conf=$(mktemp)
		printf 'nameserver 127.0.0.1\nsearch corp.test\noptions ndots:5\n' >"$conf"
		mount --bind "$conf" /etc/resolv.conf
		rm "$conf"`).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func startResolver(t testing.TB, handler dns.HandlerFunc) {
	packets := assert.Must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:53"))(t)
	testnet.StartDNS(t, &dns.Server{PacketConn: packets, Handler: handler})
}

// A round stands for a test that has one thing to clean up.
type round struct {
	testing.TB
	end func()
}

func (r *round) Cleanup(end func()) { r.end = end }

func TestTheResolversPortIsFreeForTheNextTest(t *testing.T) {
	for range 20_000 {
		r := &round{TB: t}
		startResolver(r, noSuchName)
		r.end()
	}
}

// A machine is a new home in which serve runs, with no configuration unless one is
// written.
type machine struct {
	*testnet.Net
	t      testing.TB
	home   string
	engine string    // the command of its container engine, if it has one
	server *exec.Cmd // the serve that was started last
	stop   func()
	ulimit string // arguments of ulimit, for the next serve
}

func newMachine(t testing.TB) *machine {
	m := newStoppedMachine(t)
	m.start()
	return m
}

func newStoppedMachine(t testing.TB) *machine {
	m := &machine{Net: testnet.New(t), t: t, home: t.TempDir(), stop: func() {}}
	startResolver(t, m.ServeDNS)
	m.write("system-roots.pem", string(m.CA.PEM()))
	t.Cleanup(func() { m.stop() })
	return m
}

// within returns the same machine for a subtest.
func (m *machine) within(t testing.TB) *machine {
	return &machine{Net: m.Net, t: t, home: m.home, engine: m.engine}
}

func (m *machine) write(name, content string) {
	path := filepath.Join(m.home, name)
	assert.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NoError(m.t, os.WriteFile(path, []byte(content), 0o600))
}

func (m *machine) start() {
	var limit string
	if m.ulimit != "" {
		limit = "ulimit " + m.ulimit + " && "
	}
	serve := m.command(limit + "ANTHROPIC_API_KEY=" + realKey + " SSL_CERT_FILE=system-roots.pem exec sandstile serve >>serve.log 2>&1")
	serve.Cancel = nil // it is stopped in good order instead
	assert.NoError(m.t, serve.Start())
	m.server = serve
	m.stop = func() {
		assert.NoError(m.t, serve.Process.Signal(syscall.SIGTERM))
		assert.NoError(m.t, serve.Wait())
	}
	m.eventually("sandstile session list", "default")
}

func (m *machine) restart() {
	m.stop()
	m.start()
}

// command is a shell in the home, with nothing else in its environment.
func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(m.t.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Env = m.home, []string{"HOME=" + m.home, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// run runs a script that must succeed and print each of the phrases, and returns
// what it printed.
func (m *machine) run(script string, phrases ...string) string {
	m.t.Helper()
	out, err := m.command(script).CombinedOutput()
	if err != nil || strings.Contains(string(out), realKey) {
		m.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	assert.Contains(m.t, string(out), phrases...)
	return string(out)
}

// slowStart is how long another project's server may take on a busy machine.
const slowStart = time.Minute

// eventually runs a script until it succeeds with each of the phrases on stdout. It
// slows down as it waits, to leave the processor to what it waits for.
func (m *machine) eventually(script string, phrases ...string) {
	m.t.Helper()
	for start := time.Now(); ; time.Sleep(min(time.Since(start)/5, time.Second)) {
		var stdout, stderr strings.Builder
		cmd := m.command(script)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		err := cmd.Run()
		if err == nil && !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(stdout.String(), phrase) }) {
			return
		}
		if time.Since(start) > slowStart {
			m.t.Fatalf("gave up waiting for %s to succeed and show %q: %v\n%s%s", script, phrases, err, &stdout, &stderr)
		}
	}
}

// in returns a script that runs in a session.
func in(session, script string) string {
	return `vars=$(sandstile env ` + session + ` 2>/dev/null) && eval "$vars" && ` + script
}

// host serves a name at its own address, on port 443.
func (m *machine) host(name string, handler http.HandlerFunc) {
	m.serve(name, "https", &http.Server{Handler: handler})
}

// serve serves a name at its own address, on the port of http or https.
func (m *machine) serve(name, scheme string, config *http.Server) {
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
