//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// memoryCap makes the system refuse serve more writable memory, which ends it. That also
// counts what is mapped and unused.
var memoryCap = fmt.Sprint("-d ", (maxMemory+100)<<10)

// closed waits for the end of the connection.
func (l *line) closed() error {
	if l.err != nil {
		return l.err
	}
	if _, err := io.Copy(io.Discard, l.Conn); os.IsTimeout(err) {
		return err
	}
	return nil
}

// sayEndlessly sends text again and again, until that fails.
func (l *line) sayEndlessly(text string) *line {
	if l.err == nil {
		go func(writer line) {
			for writer.err == nil {
				writer.say(text)
			}
		}(*l)
	}
	return l
}

func TestEachLimitRefusesUnderAMemoryCap(t *testing.T) {
	const config = "allow: ['origin.test:*']\nhold: 0s\nlimits: {connections: 8, pending: 2, records: 100}\n"
	s := newSiege(t, memoryCap, config)
	s.tcp("7", echoBytes)
	s.tcp("443", echoBytes)
	s.tcp("80", func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		for l := (&line{Conn: conn}).say("HTTP/1.1 200 OK\r\n"); l.err == nil; {
			l.say(manyHeaders)
		}
	})
	reload := func(config string, phrase string) error {
		s.write(configFile, config)
		if out, err := s.command("sandstile reload").CombinedOutput(); err == nil || !strings.Contains(string(out), phrase) {
			return fmt.Errorf("reload said %q, want it to fail with %q", out, phrase)
		}
		return nil
	}
	for _, limit := range []struct {
		name string
		pass func() error
	}{
		{"a request's head", func() error {
			return s.dial("3128").say("GET http://origin.test/ HTTP/1.1\r\n"+s.authorization).sayEndlessly(manyHeaders).want(http.StatusRequestHeaderFieldsTooLarge, "over 64 KiB").err
		}},
		{"a hello", func() error {
			defer s.eventually("sandstile log --json", "No TLS hello arrived")
			return s.connect("origin.test:443").say("\x16\x03\x01\x00\x04\x01\x00\xff\x00").sayEndlessly(strings.Repeat("\x16\x03\x01\x00\x01\x00", 1000)).closed()
		}},
		{"a reply's head", func() error {
			return s.ask("GET http://origin.test/").want(http.StatusBadGateway, "origin.test").err
		}},
		{"an admin request's body", func() error {
			head := "POST /v1/rules HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + s.token + "\r\nContent-Type: application/json\r\nContent-Length: 9999999999\r\n\r\n"
			return s.dial("3129").say(head).say(strings.Repeat(" ", 1<<20+1)).want(http.StatusRequestEntityTooLarge, "").err
		}},
		{"pending", func() error {
			assert.NoError(t, s.ask("GET http://a.test/").want(http.StatusForbidden, "").err)
			assert.NoError(t, s.ask("GET http://b.test/").want(http.StatusForbidden, "").err)
			return s.ask("GET http://c.test/").want(http.StatusServiceUnavailable, "too many requests waiting").err
		}},
		{"connections", func() error {
			for range 8 { // while earlier connections may still be closing
				assert.Eventually(t, "a tunnel", func() bool { return s.connect("origin.test:7").err == nil })
			}
			return s.ask("CONNECT origin.test:7").want(http.StatusServiceUnavailable, "limit of 8 open connections").err
		}},
		{"records", func() error {
			assert.Eventually(t, "a refusal", func() bool {
				defer s.hangUp()
				return s.ask("GET http://origin.test:7/").want(http.StatusServiceUnavailable, "cannot be recorded").err == nil
			})
			return nil
		}},
		{"the configuration file", func() error { return reload("#"+strings.Repeat(" ", 16<<20), "limit of 16 MiB") }},
		{"the marks in its YAML", func() error { return reload(strings.Repeat("[", 16<<20), "limit of 1050000 values") }},
		{"rules in its YAML", func() error {
			return reload("allow:\n"+strings.Repeat("  - host.example.org\n", 200_001), "limit of 200000 rules")
		}},
		{"a credential's source", func() error {
			s.write(configFile, "credentials: [{name: mine, profile: claude-api-key, command: ['yes']}]")
			s.run("sandstile reload", "mine is not healthy (failed)", "larger than 1 MiB")
			return nil
		}},
		{"rules", func() error {
			var rules strings.Builder
			for i := range 200_001 {
				fmt.Fprintf(&rules, "h%d.test\n", i)
			}
			s.write("rules.txt", rules.String())
			return reload("include: [~/rules.txt]", "limit of 200000 rules")
		}},
	} {
		if err := limit.pass(); err != nil {
			t.Errorf("%s: %v", limit.name, err)
		}
		s.hangUp()
		assert.NoError(t, s.askCalm())
		t.Logf("%s: peak %d MiB, with %d MiB mapped", limit.name, s.memory("VmHWM"), s.memory("VmData"))
	}
}

// The limits that cannot be shortened are waited out with -full. The filter's own
// tests have them on a fake clock.
func TestEachTimeLimitClosesUnderAMemoryCap(t *testing.T) {
	s := newSiege(t, memoryCap, "allow: ['origin.test:*']\nlimits: {idle: 1s}")
	mute := func(net.Conn) { <-t.Context().Done() }
	s.tcp("7", mute)
	s.tcp("443", mute)
	assert.NoError(t, s.connect("origin.test:7").closed())
	s.eventually("sandstile log --json", "silent for too long")
	if !*full {
		return
	}

	s.write(configFile, "allow: ['origin.test:*']")
	s.restart()
	halfClosed := s.connect("origin.test:7")
	assert.NoError(t, halfClosed.err)
	assert.NoError(t, halfClosed.Conn.(*net.TCPConn).CloseWrite())
	for _, l := range []*line{halfClosed, s.dial("3128").say("GET "), s.connect("origin.test:443").say("\x16")} {
		assert.NoError(t, l.closed())
	}
}
