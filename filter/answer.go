package filter

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/inject"
)

// lingerTime is how long a refused connection's unread bytes are drained. To
// close over them would reset it, and could destroy the answer.
const lingerTime = 500 * time.Millisecond

// render sets the refusal's headers and returns its body, in the form that
// host's clients show.
func (r *refusal) render(header http.Header, host allowlist.Host) []byte {
	body := inject.ErrorBody(host, header, r.status, "Sandstile: "+r.text)
	status := "sandstile; error=" + r.kind
	if r.reason != "" {
		status += fmt.Sprintf("; details=%q", r.reason)
	}
	header.Set("Proxy-Status", status)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if r.status == http.StatusProxyAuthRequired {
		header.Set("Proxy-Authenticate", `Basic realm="Sandstile"`)
	}
	if r.reason == CredentialError || r.reason == TLSError {
		header.Set("X-Should-Retry", "false") // or the providers' clients hide it for minutes
	}
	return body
}

// answer writes the refusal as the reply to req.
func (r *refusal) answer(w http.ResponseWriter, req *http.Request, host allowlist.Host) {
	if req.ContentLength != 0 {
		// The server reads some of the body before it replies.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(headTimeout))
	}
	body := r.render(w.Header(), host)
	w.WriteHeader(r.status)
	_, _ = w.Write(body)
}

// answerLast writes the refusal to a connection that no server reads any more,
// and leaves it ready to be closed.
func (r *refusal) answerLast(conn net.Conn, host allowlist.Host) {
	res := http.Response{StatusCode: r.status, ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Close: true}
	// Clients drop the body of a refused CONNECT, but many show its status line.
	res.Status = fmt.Sprintf("%s (Sandstile: %s)", http.StatusText(r.status), recordText(r.text))
	body := r.render(res.Header, host)
	res.Body, res.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	var whole bytes.Buffer
	_ = res.Write(&whole)

	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	_, _ = conn.Write(whole.Bytes())
	_ = relay.CloseWrite(conn)
	_, _ = io.Copy(io.Discard, conn)
}
