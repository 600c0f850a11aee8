package filter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/inject"
)

// lingerTime is how long a refused connection's unread bytes are drained. To
// close over them would reset it, and could destroy the answer.
const lingerTime = 500 * time.Millisecond

// render sets the refusal's headers and returns its status and body, in the form
// that the client which sent asked will show.
func (r *refusal) render(asked inject.Request, header http.Header) (status int, body []byte) {
	status, body = r.forAgent().Render(asked, header)
	body = r.suitTool(asked.Header, header, body)
	proxyStatus := "sandstile; error=" + r.kind
	if r.reason != "" {
		proxyStatus += fmt.Sprintf("; details=%q", r.reason)
	}
	header.Set("Proxy-Status", proxyStatus)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if r.status == http.StatusProxyAuthRequired {
		header.Set("Proxy-Authenticate", `Basic realm="Sandstile"`)
	}
	return status, body
}

// suitTool puts the text where a tool that drops a plain body looks for it, and returns the body.
func (r *refusal) suitTool(asked, header http.Header, body []byte) []byte {
	const lfsType = "application/vnd.git-lfs+json"
	message := r.forAgent().Message
	if strings.Contains(asked.Get("User-Agent"), "npm/") {
		header.Set("Npm-Notice", recordText(message))
	}
	if strings.HasPrefix(asked.Get("Accept"), lfsType) {
		header.Set("Content-Type", lfsType)
		body, _ = json.Marshal(map[string]string{"message": message}) // a string cannot fail
	}
	return body
}

// event is the refusal of a message on a WebSocket.
func (r *refusal) event() (status int, message []byte) { return r.forAgent().Event() }

func (r *refusal) forAgent() inject.Refusal {
	return inject.Refusal{Status: r.status, Message: "Sandstile: " + r.text, Final: r.isFinal()}
}

// isFinal reports whether the same request would fare no better a moment later.
func (r *refusal) isFinal() bool {
	switch r.reason {
	case DNSError, ConnectError, Cut, Limit:
		return r.lasting
	default:
		return r.status != http.StatusGatewayTimeout
	}
}

// answer writes the refusal as the reply to asked.
func (r *refusal) answer(w http.ResponseWriter, asked inject.Request) {
	if r.status == http.StatusForbidden && showsOnlyStatusLine(asked.Header) {
		// The server lets nobody choose the words of that line. Over h2 there is none, and this fails.
		if conn, _, err := (hijacker{w}).Hijack(); err == nil {
			defer conn.Close()
			r.answerLast(conn, asked.Target.Host)
			return
		}
	}
	if asked.HasBody {
		// The server reads some of the body before it replies.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(headTimeout))
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * headTimeout)) // for a client that never reads
	status, body := r.render(asked, w.Header())
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// showsOnlyStatusLine reports whether a request is from apt or pip, which print no reply's body.
func showsOnlyStatusLine(asked http.Header) bool {
	agent := asked.Get("User-Agent")
	return strings.Contains(agent, "APT-HTTP/") || strings.HasPrefix(agent, "pip/")
}

// answerLast writes the refusal to a connection that no server reads any more,
// and leaves it ready to be closed.
func (r *refusal) answerLast(conn net.Conn, host allowlist.Host) {
	res := http.Response{StatusCode: r.status, ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Close: true}
	// Clients drop the body of a refused CONNECT, but many show its status line.
	res.Status = fmt.Sprintf("%s (Sandstile: %s)", http.StatusText(r.status), recordText(r.text))
	_, body := r.render(inject.Request{Target: allowlist.Target{Host: host}}, res.Header)
	res.Body, res.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	var whole bytes.Buffer
	_ = res.Write(&whole)
	sayLast(conn, whole.Bytes())
}

// sayLast writes answer, and leaves conn ready to be closed.
func sayLast(conn net.Conn, answer []byte) {
	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	_, _ = conn.Write(answer)
	_ = relay.CloseWrite(conn)
	_, _ = io.Copy(io.Discard, conn)
}
