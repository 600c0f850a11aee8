package filter_test

import (
	"bytes"
	"io"
	"net/http"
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

// An h2Wire is an intercepted connection that a test writes frames to by hand.
type h2Wire struct {
	*wire
	frames *http2.Framer
	host   string
	next   uint32
}

func (s *sandbox) connectH2(host string, settings ...http2.Setting) *h2Wire {
	t, config := s.rig.t, s.tlsConfig(host)
	config.NextProtos = []string{"h2"}
	w := testnet.Must(s.connect(host + ":443").secure(config))(t).send(http2.ClientPreface)
	testnet.Check(t, w.SetDeadline(time.Time{}))
	h := &h2Wire{w, http2.NewFramer(w, w), host, 1}
	testnet.Check(t, h.frames.WriteSettings(settings...))
	return h
}

func (h *h2Wire) get(path string, whole bool, fields ...hpack.HeaderField) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for name, value := range map[string]string{":method": http.MethodGet, ":scheme": "https", ":authority": h.host, ":path": path} {
		testnet.Check(h.t, encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true}))
	}
	for _, field := range fields {
		testnet.Check(h.t, encoder.WriteField(field))
	}
	testnet.Check(h.t, h.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: h.next, BlockFragment: block.Bytes(), EndHeaders: whole, EndStream: true}))
	h.next += 2
}

// closed reads what has come, and reports whether the connection ends behind that.
func (h *h2Wire) closed() bool {
	for !h.closedNow() {
		if h.reader.Buffered() == 0 {
			return false
		}
		_, _ = h.reader.Discard(h.reader.Buffered())
	}
	return true
}

var noWindow = http2.Setting{ID: http2.SettingInitialWindowSize}

func TestAnH2HeadHasTenSeconds(t *testing.T) {
	for name, begin := range map[string]func(*h2Wire){
		"in several frames": func(h *h2Wire) { h.get("/", false) },
		"in one":            func(h *h2Wire) { h.send("\x00\x01\x00\x01\x05\x00\x00\x00\x03") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newRig(t, inMemory).sandbox().connectH2("sandstile.invalid")
				h.get("/", true)
				time.Sleep(time.Minute)
				begin(h)
				if time.Sleep(9 * time.Second); h.closed() {
					t.Fatal("it was closed early")
				}
				if time.Sleep(2 * time.Second); !h.closed() {
					t.Error("it is still open")
				}
			})
		})
	}
}

func TestAnH2RequestThatReachesNoHandlerIsRecorded(t *testing.T) {
	large := hpack.HeaderField{Name: "large", Value: strings.Repeat("a", 4000)} // each repeat of it takes one byte
	for name, send := range map[string]func(*h2Wire){
		"an invalid path":    func(h *h2Wire) { h.get("/100%", true) },
		"an invalid name":    func(h *h2Wire) { h.get("/", true, hpack.HeaderField{Name: "Upper", Value: "a"}) },
		"a header of HTTP/1": func(h *h2Wire) { h.get("/", true, hpack.HeaderField{Name: "connection", Value: "close"}) },
		"huge headers":       func(h *h2Wire) { h.get("/", true, slices.Repeat([]hpack.HeaderField{large}, 40)...) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, inMemory)
				s := r.inspected()
				s.Rules.SetLimits(time.Hour, 0)
				h := s.connectH2("example.com")
				go func() { _, _ = io.Copy(io.Discard, h.reader) }()
				h.get("/given-up", true)
				synctest.Wait()
				testnet.Check(t, h.frames.WriteRSTStream(1, http2.ErrCodeCancel))
				send(h)
				time.Sleep(2 * time.Second)
				if got := r.wantRecords(filter.NotAllowed, filter.Malformed)[1]; got.Host != "example.com" || got.Outcome != filter.Refused {
					t.Errorf("recorded %+v", got)
				}
				r.WantSilence()
			})
		})
	}
}

func TestAnH2HeadInSeveralFramesNeedsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRig(t, inMemory, withMemory(600<<10)).sandbox()
		first, second := s.connectH2("sandstile.invalid"), s.connectH2("sandstile.invalid")
		first.get("/", false)
		synctest.Wait()
		if second.get("/", false); first.closed() || !second.closed() {
			t.Error("want the first connection open, and the second closed")
		}
	})
}

func TestAnH2AnswerCountsUntilItIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		s := r.sandbox("example.com/allowed")
		h, used := s.connectH2("example.com", noWindow), r.filter.MemoryOf(s.Rules)
		synctest.Wait()
		idle := used()
		for range 10 {
			h.get("/blocked", true)
		}
		if synctest.Wait(); used()-idle < 10*64<<10 {
			t.Errorf("ten answers that wait count as %d bytes", used()-idle)
		}
		testnet.Check(t, h.frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 16}))
		if synctest.Wait(); used() != idle {
			t.Errorf("ten answers that were sent count as %d bytes", used()-idle)
		}
	})
}

func TestH2AnswersThatThereIsNoMemoryForHoldUpTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const connections = 80
		r := newRig(t, inMemory, withMemory(connections*96<<10+32<<10))
		s := r.sandbox("example.com/allowed")
		var wires []*h2Wire
		for range connections {
			wires = append(wires, s.connectH2("example.com", noWindow))
			synctest.Wait()
		}
		for _, h := range wires {
			h.get("/allowed", true)
			synctest.Wait()
		}
		if got := len(r.all()); got != 65 {
			t.Errorf("%d requests were taken up while none of their answers was, want 65", got)
		}
		time.Sleep(2 * time.Second)
		r.wantRecords(repeat(filter.Limit, connections)...)
	})
}
