package filter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/sni"
	"github.com/sandstile/sandstile/filter/internal/socks5"
	"github.com/sandstile/sandstile/inject"
)

// This file renders a refusal in each protocol, in the form that the client will show its user.

// renderHTTP returns r as the response to a request.
func renderHTTP(r *refusal, to inject.Request) *http.Response {
	const gitLFSType = "application/vnd.git-lfs+json"
	forAgent, header := agentRefusal(r), http.Header{}
	status, body := forAgent.Render(to, header)

	// npm and Git LFS drop a plain body, so the text also goes where they look for it.
	if strings.Contains(to.Header.Get("User-Agent"), "npm/") {
		header.Set("Npm-Notice", sanitizeText(forAgent.Message))
	}
	if strings.HasPrefix(to.Header.Get("Accept"), gitLFSType) {
		header.Set("Content-Type", gitLFSType)
		body, _ = json.Marshal(map[string]string{"message": forAgent.Message}) // Strings always marshal.
	}

	proxyStatus := "sandstile; error=" + r.errorType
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
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
}

// renderLastHTTP returns r as the last HTTP/1.1 response on a connection, with its text in the
// status line too. Clients drop the body of a refused CONNECT, but many show that line.
func renderLastHTTP(r *refusal, host allowlist.Host) []byte {
	res := renderHTTP(r, inject.Request{Target: allowlist.Target{Host: host}})
	defer res.Body.Close()
	res.ProtoMajor, res.ProtoMinor, res.Close = 1, 1, true
	res.StatusCode = r.status
	res.Status = fmt.Sprintf("%s (Sandstile: %s)", http.StatusText(r.status), sanitizeText(r.text))
	var wire bytes.Buffer
	_ = res.Write(&wire)
	return wire.Bytes()
}

// showsOnlyStatusLine reports whether a request is from apt or pip, which never print a body.
func showsOnlyStatusLine(header http.Header) bool {
	agent := header.Get("User-Agent")
	return strings.Contains(agent, "APT-HTTP/") || strings.HasPrefix(agent, "pip/")
}

// renderEvent returns r as the answer to a WebSocket message.
func renderEvent(r *refusal) (status int, message []byte) { return agentRefusal(r).Event() }

func agentRefusal(r *refusal) inject.Refusal {
	return inject.Refusal{Status: r.status, Message: "Sandstile: " + r.text, Final: isFinal(r)}
}

// isFinal reports whether the same request would fare no better a moment later.
func isFinal(r *refusal) bool {
	switch r.reason {
	case DNSError, ConnectError, Cut, Limit:
		return r.permanent
	default:
		return r.status != http.StatusGatewayTimeout
	}
}

func renderSOCKS(r *refusal) socks5.Reply {
	switch {
	case r.socks != socks5.Succeeded:
		return r.socks
	case r.status == http.StatusForbidden:
		return socks5.NotAllowed
	case r.reason == DNSError, r.status == http.StatusGatewayTimeout:
		return socks5.HostUnreachable
	case r.reason == ConnectError:
		return socks5.ConnectionRefused
	}
	return socks5.GeneralFailure
}

func renderTLSAlert(r *refusal) sni.Alert {
	switch {
	case r.status == http.StatusForbidden:
		return sni.AccessDenied
	case r.reason == Malformed, r.reason == DNSError:
		return sni.UnrecognizedName
	}
	return sni.InternalError
}

// statusOf returns the HTTP status with which r is rendered.
func statusOf(r *refusal, to inject.Request) int {
	status, _ := agentRefusal(r).Render(to, http.Header{})
	return status
}
