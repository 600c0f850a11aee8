package filter_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// sendAll sends all that a client has to say, and reads until the filter has no more.
func sendAll(w *wire, data string) {
	_, _ = io.WriteString(w.Conn, data)
	_ = netconn.CloseWrite(w.Conn)
	_, _ = io.Copy(io.Discard, w)
}

// Whatever is said to a listener, only the one allowed path is reached. The rig adds that
// nothing panics, and that every record is completed.
func FuzzGreetings(f *testing.F) {
	for _, seed := range []string{
		"GET http://example.com/pub/a?b HTTP/1.1\r\nHost: x\r\n\r\nGET /pub/../c HTTP/1.1\r\nHost: example.com\r\n\r\n",
		"CONNECT example.com:80 HTTP/1.1\r\nProxy-Authorization: Basic !\r\n\r\nGET /pub/%2e%2e/ HTTP/1.0\r\n\r\n",
		"POST //example.com/pub/ HTTP/1.1\r\nHost: [::1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n1\r\nx\r\n0\r\n\r\n",
		"\x05\x01\x00" + socksConnect("example.com", 80) + "GET /pub/ HTTP/1.1\r\nHost: example.com\r\n\r\n",
		"\x05\x01\x02\x01\x01a\x01b\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50", "\x04\x01", "\x1b[2J \x00\r\n\r\n",
		helloFor(f, "other.test"), "CONNECT example.com:443 HTTP/1.1\r\n\r\n" + helloFor(f, "example.com"),
	} {
		for protocol := range uint8(3) {
			f.Add(protocol, seed)
		}
	}
	f.Fuzz(func(t *testing.T, protocol uint8, data string) {
		r := newRig(t)
		r.HTTP("example.com", func(_ http.ResponseWriter, req *http.Request) {
			if req.Method != http.MethodGet || !strings.HasPrefix(req.URL.Path, "/pub/") || strings.Contains(req.URL.Path+"/", "/../") {
				t.Errorf("the origin got %s %s", req.Method, req.RequestURI)
			}
		})
		s := r.sandbox("GET example.com:80/pub/*")
		r.address = s.ownListener(filter.Protocol(protocol % 3))
		sendAll(s.dial(), data)
		for _, record := range r.all() {
			if text := record.Method + record.Host + record.Path + record.Detail; strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("recorded %q", text)
			}
		}
		for _, name := range r.Lookups() {
			if name != "example.com" {
				t.Errorf("looked up %q", name)
			}
		}
	})
}

// Whatever frames either side sends, the provider gets no tool and the sandbox no key.
func FuzzWebSocketFrames(f *testing.F) {
	masked := func(first byte, payload string) string {
		return string([]byte{first, 0x80 | byte(len(payload))}) + "\x00\x00\x00\x00" + payload
	}
	const tool = `{"tools":[{"type":"web_search"}]}`
	f.Add(masked(0x81, plainTurn)+masked(0x82, tool), "\x81"+counted(created)+"\x81"+counted(realKey))
	f.Add(masked(0x01, tool[:22])+masked(0x89, "ping")+masked(0x80, tool[22:]), "\x01"+counted(realKey[:9])+"\x89\x00\x80"+counted(realKey[9:]))
	f.Add("\x81\xff\x7f\xff\xff\xff\xff\xff\xff\xff\x00\x00\x00\x00", "\x82\x7e\x00\x02{}\xc1\x00")
	f.Fuzz(func(t *testing.T, fromSandbox, fromProvider string) {
		r := newRig(t)
		r.HTTPS(openAI, func(w http.ResponseWriter, _ *http.Request) {
			conn, buffered, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"+fromProvider)
			got, _ := io.ReadAll(buffered)
			for _, message := range messagesIn(string(got)) {
				if strings.HasPrefix(message, `{"tools":[{"type":"web_search"}`) {
					t.Errorf("the provider got %q", message)
				}
			}
		})
		s := r.sandboxWith(r.codex)
		w := s.connectTLS(openAI).send("GET /v1/responses HTTP/1.1\r\nHost: " + openAI + "\r\nAuthorization: Bearer " + s.standIn() +
			"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + fromSandbox)
		_ = netconn.CloseWrite(w.Conn)
		all, _ := io.ReadAll(w)
		_, frames, _ := strings.Cut(string(all), "\r\n\r\n")
		for _, message := range messagesIn(frames) {
			if strings.Contains(message, realKey) {
				t.Errorf("the sandbox got %q", message)
			}
		}
	})
}

// messagesIn returns the data messages in some frames, with as much of the last as there is.
func messagesIn(frames string) []string {
	messages, rest := []string{""}, strings.NewReader(frames)
	for {
		header, err := ws.ReadHeader(rest)
		if err != nil {
			return messages
		}
		payload, _ := io.ReadAll(io.LimitReader(rest, header.Length))
		if ws.Cipher(payload, header.Mask, 0); header.OpCode.IsControl() {
			continue
		}
		if messages[len(messages)-1] += string(payload); header.Fin {
			messages = append(messages, "")
		}
	}
}
