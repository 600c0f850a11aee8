package filter_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// These tests check that the filter matches each HTTP/2 stream with its own request. It follows the
// frames for that, in internal/httpserver/streams.go.

func TestHTTP2RequestRejectedByServerIsRecorded(t *testing.T) {
	large := hpack.HeaderField{Name: "large", Value: strings.Repeat("a", 4000)} // HPACK encodes each repetition in one byte.
	for name, send := range map[string]func(*h2Conn){
		"an invalid path":    func(conn *h2Conn) { conn.get("/100%") },
		"an invalid name":    func(conn *h2Conn) { conn.get("/", hpack.HeaderField{Name: "Upper", Value: "a"}) },
		"a header of HTTP/1": func(conn *h2Conn) { conn.get("/", hpack.HeaderField{Name: "connection", Value: "close"}) },
		"huge headers":       func(conn *h2Conn) { conn.get("/", slices.Repeat([]hpack.HeaderField{large}, 40)...) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory)
				s := f.newInspectingSandbox()
				s.Rules.SetLimits(time.Hour, 0)
				conn := s.connectH2("example.com")
				go func() { _, _ = io.Copy(io.Discard, conn.reader) }()
				conn.get("/given-up")
				synctest.Wait()
				testnet.Check(t, conn.framer.WriteRSTStream(1, http2.ErrCodeCancel))
				send(conn)
				time.Sleep(2 * time.Second)
				got := f.wantRecords(filter.NotAllowed, filter.Malformed)[1]
				if got.Host != "example.com" || got.Outcome != filter.Refused {
					t.Errorf("recorded %+v", got)
				}
				f.WantSilence()
			})
		})
	}
}

func TestHTTP2RefusalsCostMemoryUntilClientReadsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		s := f.newSandbox("example.com/allowed")
		conn := s.connectH2("example.com", zeroWindow)
		used := f.filter.MemoryOf(s.Rules)
		synctest.Wait()
		idle := used()
		for range 10 {
			conn.get("/blocked")
		}
		synctest.Wait()
		if used()-idle < 10*64<<10 {
			t.Errorf("ten unread refusals count as %d bytes", used()-idle)
		}
		testnet.Check(t, conn.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 16}))
		synctest.Wait()
		if used() != idle {
			t.Errorf("ten refusals that were read count as %d bytes", used()-idle)
		}
	})
}
