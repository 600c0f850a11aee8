package mask

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// readWebSocket returns what the sandbox reads when the origin sends these bytes.
func readWebSocket(m *Masker, origin io.Reader) ([]byte, error) {
	conn := struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(origin), io.Discard}
	return io.ReadAll(m.WebSocket(conn))
}

func frame(opCode ws.OpCode, final bool, payload string) string {
	return string(ws.MustCompileFrame(ws.NewFrame(opCode, final, []byte(payload))))
}

func TestWebSocketChangesOnlyTheSecretInWholeFrames(t *testing.T) {
	wire := frame(ws.OpText, true, `{"key":"`+testKey+`"}`) + frame(ws.OpText, true, "") + frame(ws.OpPing, true, testKey) +
		frame(ws.OpBinary, true, strings.Repeat("\x00"+testKey, 5000)) + frame(ws.OpText, true, "ends-in-token-bytes") + frame(ws.OpClose, true, "\x03\xf0"+testKey)
	for _, origin := range []io.Reader{strings.NewReader(wire), iotest.OneByteReader(strings.NewReader(wire))} {
		if got := assert.Must(readWebSocket(New(testKey), origin))(t); string(got) != strings.ReplaceAll(wire, testKey, maskedKey) {
			t.Errorf("got %.200q", got)
		}
	}
}

func TestWebSocketMasksHoweverAMessageIsFragmented(t *testing.T) {
	m := New(testKey)
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{testKey, testKey[:9], testKey[9:], "x", " "}))
	rapid.Check(t, func(r *rapid.T) {
		var wire, want string
		for range 2 {
			text, opCode := strings.Join(pieces.Draw(r, "pieces"), ""), ws.OpText
			want += strings.ReplaceAll(text, testKey, maskedKey) + "|"
			for rapid.Bool().Draw(r, "fragment") {
				n := rapid.IntRange(0, len(text)).Draw(r, "length")
				wire += frame(opCode, false, text[:n]) + frame(ws.OpPing, true, "ping")
				text, opCode = text[n:], ws.OpContinuation
			}
			wire += frame(opCode, true, text)
		}
		masked, err := readWebSocket(m, randomChunks(r, wire))
		if err != nil {
			r.Fatal(err)
		}

		var got strings.Builder
		for rest, state := bytes.NewReader(masked), ws.StateClientSide; rest.Len() > 0; {
			f, err := ws.ReadFrame(rest) //nolint:staticcheck // The frame is in memory already.
			if err := errors.Join(err, ws.CheckHeader(f.Header, state)); err != nil {
				r.Fatal(err)
			}
			if f.Header.OpCode.IsData() {
				got.Write(f.Payload)
				state = state.Set(ws.StateFragmented)
				if f.Header.Fin {
					got.WriteString("|")
					state = ws.StateClientSide
				}
			}
		}
		if got.String() != want {
			r.Fatalf("got %q, want %q", got.String(), want)
		}
	})
}

func TestWebSocketFailsOnFramesThatCannotBeMasked(t *testing.T) {
	fragment := frame(ws.OpText, false, testKey[:20])
	compressed := ws.NewTextFrame([]byte(testKey))
	compressed.Header.Rsv = ws.Rsv(true, false, false)
	for name, wire := range map[string]string{
		"compressed":       string(ws.MustCompileFrame(compressed)),
		"with a mask key":  string(ws.MustCompileFrame(ws.MaskFrame(ws.NewTextFrame([]byte(testKey))))),
		"unknown opcode":   frame(3, true, testKey),
		"two messages":     fragment + frame(ws.OpText, true, testKey[20:]),
		"length overflow":  fragment + "\x80\x7f\x7f\xff\xff\xff\xff\xff\xff\xff",
		"cut in a message": fragment,
		"cut in a header":  "\x81",
		"cut in a ping":    frame(ws.OpPing, true, testKey)[:22],
		"cut in a payload": frame(ws.OpText, true, testKey)[:22],
		"no frames at all": "HTTP/1.1 200 " + testKey,
	} {
		if got, err := readWebSocket(New(testKey), strings.NewReader(wire)); err == nil || len(got) > 2 {
			t.Errorf("%s: got %q, %v, want an error and no payload", name, got, err)
		}
	}
}
