//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// memoryCap is an argument of ulimit that caps serve's writable memory, including what is mapped but
// unused. Serve crashes if it needs more.
var memoryCap = fmt.Sprint("-d ", (maxFloodMemory+100)<<10)

func TestEachLimitRefusesUnderMemoryCap(t *testing.T) {
	const config = "allow: ['origin.test:*']\nhold: 0s\nlimits: {connections: 8, pending: 2, records: 100}\n"
	f := newFloodFixture(t, memoryCap, config)
	f.serveTCP("7", echoBytes)
	f.serveTCP("443", echoBytes)
	f.serveTCP("80", func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		c := &rawConn{Conn: conn}
		c.send("HTTP/1.1 200 OK\r\n")
		for c.err == nil {
			c.send(manyHeaders)
		}
	})
	reloadFails := func(config string, phrase string) error {
		f.writeFile(configFile, config)
		if out, err := f.command("sandstile reload").CombinedOutput(); err == nil || !strings.Contains(string(out), phrase) {
			return fmt.Errorf("reload said %q, want it to fail with %q", out, phrase)
		}
		return nil
	}
	for _, limit := range []struct {
		name   string
		exceed func() error // exceeds the limit, and returns an error unless serve refuses
	}{
		{"a request's headers", func() error {
			return f.dial("3128").send("GET http://origin.test/ HTTP/1.1\r\n"+f.authorization).sendForever(manyHeaders).expectResponse(http.StatusRequestHeaderFieldsTooLarge, "over 64 KiB").err
		}},
		{"a TLS ClientHello", func() error {
			defer f.eventually("sandstile log --json", "No TLS hello arrived")
			return f.connect("origin.test:443").send("\x16\x03\x01\x00\x04\x01\x00\xff\x00").sendForever(strings.Repeat("\x16\x03\x01\x00\x01\x00", 1000)).waitForClose()
		}},
		{"a response's headers", func() error {
			return f.sendRequest("GET http://origin.test/").expectResponse(http.StatusBadGateway, "origin.test").err
		}},
		{"an admin request's body", func() error {
			headers := "POST /v1/rules HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + f.adminToken + "\r\nContent-Type: application/json\r\nContent-Length: 9999999999\r\n\r\n"
			return f.dial("3129").send(headers).send(strings.Repeat(" ", 1<<20+1)).expectResponse(http.StatusRequestEntityTooLarge, "").err
		}},
		{"pending", func() error {
			assert.NoError(t, f.sendRequest("GET http://a.test/").expectResponse(http.StatusForbidden, "").err)
			assert.NoError(t, f.sendRequest("GET http://b.test/").expectResponse(http.StatusForbidden, "").err)
			return f.sendRequest("GET http://c.test/").expectResponse(http.StatusServiceUnavailable, "too many requests waiting").err
		}},
		{"connections", func() error {
			for range 8 { // Earlier connections may still be closing, so each tunnel is retried.
				assert.Eventually(t, "a tunnel", func() bool { return f.connect("origin.test:7").err == nil })
			}
			return f.sendRequest("CONNECT origin.test:7").expectResponse(http.StatusServiceUnavailable, "limit of 8 open connections").err
		}},
		{"records", func() error {
			assert.Eventually(t, "a refusal", func() bool {
				defer f.closeConns()
				return f.sendRequest("GET http://origin.test:7/").expectResponse(http.StatusServiceUnavailable, "cannot be recorded").err == nil
			})
			return nil
		}},
		{"the configuration file", func() error { return reloadFails("#"+strings.Repeat(" ", 16<<20), "limit of 16 MiB") }},
		{"nesting in its YAML", func() error { return reloadFails(strings.Repeat("[", 16<<20), "exceeded max depth") }},
		{"rules in its YAML", func() error {
			return reloadFails("allow:\n"+strings.Repeat("  - host.example.org\n", 200_001), "limit of 200000 rules")
		}},
		{"a credential's source", func() error {
			f.writeFile(configFile, "credentials: [{name: mine, profile: claude-api-key, command: ['yes']}]")
			f.run("sandstile reload", "mine is not healthy (failed)", "larger than 1 MiB")
			return nil
		}},
		{"rules", func() error {
			var rules strings.Builder
			for i := range 200_001 {
				fmt.Fprintf(&rules, "h%d.test\n", i)
			}
			f.writeFile("rules.txt", rules.String())
			return reloadFails("include: [~/rules.txt]", "limit of 200000 rules")
		}},
	} {
		if err := limit.exceed(); err != nil {
			t.Errorf("%s: %v", limit.name, err)
		}
		f.closeConns()
		assert.NoError(t, f.probeCalmSession())
		t.Logf("%s: peak %d MiB, with %d MiB mapped", limit.name, f.serveMemory("VmHWM"), f.serveMemory("VmData"))
	}
}

// Only -full waits for the time limits that cannot be configured. The tests of package filter cover
// them with a fake clock.
func TestEachTimeLimitClosesUnderMemoryCap(t *testing.T) {
	f := newFloodFixture(t, memoryCap, "allow: ['origin.test:*']\nlimits: {idle: 1s}")
	neverRespond := func(net.Conn) { <-t.Context().Done() }
	f.serveTCP("7", neverRespond)
	f.serveTCP("443", neverRespond)
	assert.NoError(t, f.connect("origin.test:7").waitForClose())
	f.eventually("sandstile log --json", "silent for too long")
	if !*full {
		return
	}

	f.writeFile(configFile, "allow: ['origin.test:*']")
	f.restartServe()
	halfClosed := f.connect("origin.test:7")
	assert.NoError(t, halfClosed.err)
	assert.NoError(t, halfClosed.Conn.(*net.TCPConn).CloseWrite())
	for _, c := range []*rawConn{halfClosed, f.dial("3128").send("GET "), f.connect("origin.test:443").send("\x16")} {
		assert.NoError(t, c.waitForClose())
	}
}
