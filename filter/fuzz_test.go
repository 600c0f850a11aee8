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

// sendAndDrain sends data, half-closes the connection, and reads until the filter closes it.
func sendAndDrain(conn *rawConn, data string) {
	_, _ = io.WriteString(conn.Conn, data)
	_ = netconn.CloseWrite(conn.Conn)
	_, _ = io.Copy(io.Discard, conn)
}

// FuzzListeners checks that no input to any listener reaches more than the one allowed path. The
// fixture also checks that nothing panics and that every record is completed.
func FuzzListeners(fuzzer *testing.F) {
	for _, seed := range []string{
		"GET http://example.com/pub/a?b HTTP/1.1\r\nHost: x\r\n\r\nGET /pub/../c HTTP/1.1\r\nHost: example.com\r\n\r\n",
		"CONNECT example.com:80 HTTP/1.1\r\nProxy-Authorization: Basic !\r\n\r\nGET /pub/%2e%2e/ HTTP/1.0\r\n\r\n",
		"POST //example.com/pub/ HTTP/1.1\r\nHost: [::1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n1\r\nx\r\n0\r\n\r\n",
		"\x05\x01\x00" + socksConnect("example.com", 80) + "GET /pub/ HTTP/1.1\r\nHost: example.com\r\n\r\n",
		"\x05\x01\x02\x01\x01a\x01b\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50", "\x04\x01", "\x1b[2J \x00\r\n\r\n",
		clientHelloFor(fuzzer, "other.test"), "CONNECT example.com:443 HTTP/1.1\r\n\r\n" + clientHelloFor(fuzzer, "example.com"),
	} {
		for protocol := range uint8(3) {
			fuzzer.Add(protocol, seed)
		}
	}
	fuzzer.Fuzz(func(t *testing.T, protocol uint8, data string) {
		f := newFixture(t)
		f.HTTP("example.com", func(_ http.ResponseWriter, req *http.Request) {
			if req.Method != http.MethodGet || !strings.HasPrefix(req.URL.Path, "/pub/") || strings.Contains(req.URL.Path+"/", "/../") {
				t.Errorf("the origin got %s %s", req.Method, req.RequestURI)
			}
		})
		s := f.newSandbox("GET example.com:80/pub/*")
		f.address = s.newSessionListener(filter.Protocol(protocol % 3))
		sendAndDrain(s.dial(), data)
		for _, record := range f.allRecords() {
			if text := record.Method + record.Host + record.Path + record.Detail; !isPrintableASCII(text) {
				t.Errorf("recorded %q", text)
			}
		}
		for _, name := range f.Lookups() {
			if name != "example.com" {
				t.Errorf("looked up %q", name)
			}
		}
	})
}

// FuzzWebSocketFrames checks that no frames from either side get a tool request to the provider, or
// the real key to the sandbox.
func FuzzWebSocketFrames(fuzzer *testing.F) {
	// masked returns a client's frame whose mask is all zeros. first has the FIN bit and the opcode.
	masked := func(first byte, payload string) string {
		return string([]byte{first, 0x80 | byte(len(payload))}) + "\x00\x00\x00\x00" + payload
	}
	const tool = `{"tools":[{"type":"web_search"}]}`
	fuzzer.Add(masked(0x81, plainTurn)+masked(0x82, tool), "\x81"+lengthPrefixed(createdEvent)+"\x81"+lengthPrefixed(realKey))
	fuzzer.Add(masked(0x01, tool[:22])+masked(0x89, "ping")+masked(0x80, tool[22:]),
		"\x01"+lengthPrefixed(realKey[:9])+"\x89\x00\x80"+lengthPrefixed(realKey[9:]))
	fuzzer.Add("\x81\xff\x7f\xff\xff\xff\xff\xff\xff\xff\x00\x00\x00\x00", "\x82\x7e\x00\x02{}\xc1\x00")
	fuzzer.Fuzz(func(t *testing.T, fromSandbox, fromProvider string) {
		f := newFixture(t)
		f.HTTPS(openAIHost, func(w http.ResponseWriter, _ *http.Request) {
			conn, buffered, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, switchingProtocols+"\r\n"+fromProvider)
			got, _ := io.ReadAll(buffered)
			for _, message := range messagesIn(string(got)) {
				if strings.HasPrefix(message, `{"tools":[{"type":"web_search"}`) {
					t.Errorf("the provider got %q", message)
				}
			}
		})
		s := f.newCredentialSandbox(f.codex)
		conn := s.connectTLS(openAIHost).send(s.formatSocketHandshake("/v1/responses") + "\r\n" + fromSandbox)
		_ = netconn.CloseWrite(conn.Conn)
		all, _ := io.ReadAll(conn)
		_, frames, _ := strings.Cut(string(all), "\r\n\r\n")
		for _, message := range messagesIn(frames) {
			if strings.Contains(message, realKey) {
				t.Errorf("the sandbox got %q", message)
			}
		}
	})
}

// messagesIn returns the data messages in a sequence of WebSocket frames. The last one may be
// incomplete.
func messagesIn(frames string) []string {
	messages := []string{""}
	rest := strings.NewReader(frames)
	for {
		header, err := ws.ReadHeader(rest)
		if err != nil {
			return messages
		}
		payload, _ := io.ReadAll(io.LimitReader(rest, header.Length))
		ws.Cipher(payload, header.Mask, 0)
		if header.OpCode.IsControl() {
			continue
		}
		messages[len(messages)-1] += string(payload)
		if header.Fin {
			messages = append(messages, "")
		}
	}
}
