//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// startServe starts `sandstile serve` with realKey in its environment, and waits until it
// answers. Its output is appended to serve.log.
func (m *machine) startServe() {
	var limit string
	if m.ulimit != "" {
		limit = "ulimit " + m.ulimit + " && "
	}
	serve := m.command(limit + "ANTHROPIC_API_KEY=" + realKey + " SSL_CERT_FILE=system-roots.pem exec sandstile serve >>serve.log 2>&1")
	serve.Cancel = nil // stopServe shuts it down gracefully instead.
	assert.NoError(m.t, serve.Start())
	m.serveCmd = serve
	m.eventually("sandstile session list", "default")
}

// stopServe shuts serve down gracefully, if it is running.
func (m *machine) stopServe() {
	serve := m.serveCmd
	if serve == nil {
		return
	}
	m.serveCmd = nil
	assert.NoError(m.t, serve.Process.Signal(syscall.SIGTERM))
	assert.NoError(m.t, serve.Wait())
}

func (m *machine) restartServe() {
	m.stopServe()
	m.startServe()
}

// killServe ends serve as a crash would.
func (m *machine) killServe() {
	assert.NoError(m.t, m.serveCmd.Process.Kill())
	_ = m.serveCmd.Wait() // The error only reports the signal.
	m.serveCmd = nil
}

// startSecondServe starts another serve, with its own ports and with the state folder that
// stateFlag names. The prefix is put before its command line, and its output goes to NAME.log.
func (m *machine) startSecondServe(name, prefix, stateFlag string) {
	m.t.Helper()
	m.startDaemon(name, prefix+"sandstile serve "+stateFlag+" --listen 127.0.0.1:4128 --admin 127.0.0.1:4129")
	m.eventually("sandstile session list "+stateFlag, "default")
}

// adminClient returns a client of serve's admin API.
func (m *machine) adminClient() *client.Client {
	token := assert.Must(state.ReadToken(m.stateFile("admin-token")))(m.t)
	admin := assert.Must(client.New("http://127.0.0.1:3129", token))(m.t)
	m.t.Cleanup(admin.Close)
	return admin
}

// records returns the default session's records. It first makes a marker request and waits for
// its record. Records are stored in order, so all earlier ones are stored by then.
func (m *machine) records() []api.Record {
	m.t.Helper()
	marker := strings.ToLower(rand.Text()) + ".localhost"
	m.run(inSession("default", "curl -s --noproxy '' http://"+marker))
	m.eventually("sandstile log", marker)
	return m.parseRecords(m.run("sandstile log --json"))
}

// parseRecords parses the output of `sandstile log --json`.
func (m *machine) parseRecords(output string) []api.Record {
	m.t.Helper()
	var records []api.Record
	for line := range strings.Lines(output) {
		var record api.Record
		assert.NoError(m.t, json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	return records
}

// serveMemory returns a field of serve's /proc/PID/status in MiB, such as VmRSS for its current
// resident memory or VmHWM for the peak.
func (m *machine) serveMemory(field string) int {
	status := assert.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", m.serveCmd.Process.Pid)))(m.t)
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	kib := assert.Must(strconv.Atoi(string(match[1])))(m.t)
	return kib >> 10
}

// serveDescriptors returns how many file descriptors serve has open.
func (m *machine) serveDescriptors() int {
	return len(assert.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.serveCmd.Process.Pid)))(m.t))
}
