package inject_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const responsesSocket = "GET api.openai.com/v1/responses"

var handshake = []string{bearer, "Connection: keep-alive, Upgrade", "Upgrade: WebSocket", "Sec-WebSocket-Extensions: permessage-deflate"}

func socketSwap(t *testing.T) *inject.Swap {
	return testnet.Must(check(t, inject.Keyring{load(t, codex, realKey)}, responsesSocket, handshake...))(t)
}

func switched(origin io.Reader, headers ...string) *http.Response {
	return &http.Response{StatusCode: http.StatusSwitchingProtocols, Header: headerOf("", headers...), Body: struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(origin), io.Discard}}
}

// throughSocket returns what the sandbox reads when the origin sends these bytes.
func throughSocket(swap *inject.Swap, origin io.Reader) ([]byte, error) {
	res := switched(origin, "Upgrade: websocket")
	if err := swap.MaskReply(res); err != nil {
		return nil, err
	}
	return io.ReadAll(res.Body)
}

func frame(opCode ws.OpCode, final bool, payload string) string {
	return string(ws.MustCompileFrame(ws.NewFrame(opCode, final, []byte(payload))))
}

// splitAnywhere returns text in chunks of any length.
func splitAnywhere(r *rapid.T, text string) io.Reader {
	var chunks []io.Reader
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(r, "chunk")
		chunks, text = append(chunks, strings.NewReader(text[:n])), text[n:]
	}
	return io.MultiReader(chunks...)
}

func TestWholeFramesPassByteForByteButForTheMask(t *testing.T) {
	wire := frame(ws.OpText, true, `{"key":"`+realKey+`"}`) + frame(ws.OpText, true, "") + frame(ws.OpPing, true, realKey) +
		frame(ws.OpBinary, true, strings.Repeat("\x00"+realKey, 5000)) + frame(ws.OpText, true, "ends-in-token-bytes") + frame(ws.OpClose, true, "\x03\xf0"+realKey)
	for _, origin := range []io.Reader{strings.NewReader(wire), iotest.OneByteReader(strings.NewReader(wire))} {
		if got := testnet.Must(throughSocket(socketSwap(t), origin))(t); string(got) != strings.ReplaceAll(wire, realKey, stars) {
			t.Errorf("got %.200q", got)
		}
	}
}

func TestMaskingHoldsHoweverAMessageIsFragmented(t *testing.T) {
	swap := socketSwap(t)
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{realKey, realKey[:9], realKey[9:], "x", " "}))
	rapid.Check(t, func(r *rapid.T) {
		var wire, want string
		for range 2 {
			text, opCode := strings.Join(pieces.Draw(r, "pieces"), ""), ws.OpText
			want += strings.ReplaceAll(text, realKey, stars) + "|"
			for rapid.Bool().Draw(r, "fragment") {
				n := rapid.IntRange(0, len(text)).Draw(r, "length")
				wire, text, opCode = wire+frame(opCode, false, text[:n])+frame(ws.OpPing, true, "ping"), text[n:], ws.OpContinuation
			}
			wire += frame(opCode, true, text)
		}
		masked, err := throughSocket(swap, splitAnywhere(r, wire))
		if err != nil {
			r.Fatal(err)
		}

		var got string
		for rest, state := bytes.NewReader(masked), ws.StateClientSide; rest.Len() > 0; {
			f, err := ws.ReadFrame(rest) //nolint:staticcheck // it is in memory already
			if err = errors.Join(err, ws.CheckHeader(f.Header, state)); err != nil {
				r.Fatal(err)
			}
			if f.Header.OpCode.IsData() {
				if got, state = got+string(f.Payload), state.Set(ws.StateFragmented); f.Header.Fin {
					got, state = got+"|", ws.StateClientSide
				}
			}
		}
		if got != want {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestAFrameThatCannotBeReadEndsTheSocket(t *testing.T) {
	half := frame(ws.OpText, false, realKey[:20])
	compressed := ws.NewTextFrame([]byte(realKey))
	compressed.Header.Rsv = ws.Rsv(true, false, false)
	for name, wire := range map[string]string{
		"compressed":        string(ws.MustCompileFrame(compressed)),
		"with a mask key":   string(ws.MustCompileFrame(ws.MaskFrame(ws.NewTextFrame([]byte(realKey))))),
		"unknown opcode":    frame(3, true, realKey),
		"two messages":      half + frame(ws.OpText, true, realKey[20:]),
		"endless":           half + "\x80\x7f\x7f\xff\xff\xff\xff\xff\xff\xff",
		"cut in a message":  half,
		"cut in a header":   "\x81",
		"cut in a ping":     frame(ws.OpPing, true, realKey)[:22],
		"cut in a payload":  frame(ws.OpText, true, realKey)[:22],
		"no frames at all:": "HTTP/1.1 200 " + realKey,
	} {
		if got, err := throughSocket(socketSwap(t), strings.NewReader(wire)); err == nil || len(got) > 2 {
			t.Errorf("%s: got %q, %v, want an error and no payload", name, got, err)
		}
	}
}

func TestOnlyAPlainWebSocketThatWasAskedForIsAccepted(t *testing.T) {
	if got := sent(t, load(t, codex, realKey), responsesSocket, handshake...).Header; got.Get("Sec-WebSocket-Extensions") != "" {
		t.Errorf("offered %v", got)
	}
	testnet.WantError(t, socketSwap(t).MaskReply(switched(nil, "Upgrade: websocket", "Sec-WebSocket-Extensions: permessage-deflate")), "extension")
	testnet.WantError(t, socketSwap(t).MaskReply(switched(nil, "Upgrade: h2c")), "not asked for")
	testnet.WantError(t, socketSwap(t).MaskReply(replyOf(strings.NewReader("a list"))), "like a plain GET")
	testnet.WantError(t, swapFor(t, realKey).MaskReply(switched(nil, "Upgrade: websocket")), "not asked for")
}

func TestAWebSocketNeedsARouteOfItsOwn(t *testing.T) {
	ring := inject.Keyring{load(t, codex, realKey)}
	for _, c := range []struct {
		request string
		headers []string
	}{
		{"GET api.openai.com/v1/models", handshake},
		{"POST api.openai.com/v1/responses", handshake},
		{responsesSocket, []string{bearer}},
		{responsesSocket, []string{bearer, "Upgrade: websocket"}}, // would go on as a plain GET
		{responsesSocket, []string{bearer, "Connection: Upgrade", "Upgrade: websocket, h2c"}},
		{responsesSocket, []string{bearer, "Connection: Upgrade", "Upgrade: websocket", "Upgrade: h2c"}},
		{"WEBSOCKET api.openai.com/v1/responses", []string{bearer}},
	} {
		if _, err := check(t, ring, c.request, c.headers...); !errors.Is(err, inject.ErrRouteNotListed) {
			t.Errorf("%s with %q: got %v", c.request, c.headers, err)
		}
	}
}
