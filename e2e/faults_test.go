//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var full = flag.Bool("full", false, "run the tests of faults at the size that the manual reports, and more of the sandboxes' tests on Podman")

// sized returns how much a test of faults does: a little in every run, and all with -full.
func sized[T any](usual, whole T) T {
	if *full {
		return whole
	}
	return usual
}

// kill ends serve as a crash would.
func (m *machine) kill() {
	assert.NoError(m.t, m.server.Process.Kill())
	_ = m.server.Wait()
	m.stop = func() {}
}

// memory returns a line of serve's status in MiB: VmRSS for now, or VmHWM for its peak.
func (m *machine) memory(line string) int {
	status := assert.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", m.server.Process.Pid)))(m.t)
	return assert.Must(strconv.Atoi(string(regexp.MustCompile(line + `:\s*(\d+) kB`).FindSubmatch(status)[1])))(m.t) >> 10
}

// descriptors returns how many files serve has open.
func (m *machine) descriptors() int {
	return len(assert.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.server.Process.Pid)))(m.t))
}

// transportIn returns a client's transport, with the proxy and the roots of a session.
func (m *machine) transportIn(session string) *http.Transport {
	proxy := assert.Must(url.Parse(m.run(in(session, `printf %s "$HTTPS_PROXY"`))))(m.t)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(m.run(in(session, `cat "$SSL_CERT_FILE"`))))
	transport := &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64}
	m.t.Cleanup(transport.CloseIdleConnections)
	return transport
}
