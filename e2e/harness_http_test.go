//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// sessionTransport returns an HTTP transport with the proxy and the trusted roots of a session.
func (m *machine) sessionTransport(session string) *http.Transport {
	proxy := assert.Must(url.Parse(m.sessionVariable(session, "HTTPS_PROXY")))(m.t)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(m.run(inSession(session, `cat "$SSL_CERT_FILE"`))))
	transport := &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64}
	m.t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// getStatus returns the status of a GET request, or 0 if no complete response arrives.
func getStatus(ctx context.Context, transport *http.Transport, address string) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	res, err := transport.RoundTrip(req)
	if err != nil {
		return 0
	}
	defer res.Body.Close()
	if _, err := io.Copy(io.Discard, res.Body); err != nil {
		return 0
	}
	return res.StatusCode
}

// postMessage is a model request, in the form that machine.request takes.
const postMessage = "POST https://api.anthropic.com/v1/messages"

// request sends a request like "GET https://example.com/". The headers are pairs of a name and a
// value.
func (m *machine) request(transport *http.Transport, methodAndURL string, body io.Reader, headers ...string) (*http.Response, error) {
	method, url, _ := strings.Cut(methodAndURL, " ")
	req, err := http.NewRequestWithContext(m.t.Context(), method, url, body)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return (&http.Client{Transport: transport, Timeout: 3 * assert.Timeout}).Do(req)
}

// checkResponse takes the results of a request. The function that it returns reports an error
// unless the response has the given status, and the phrase in its body.
func checkResponse(res *http.Response, err error) func(status int, phrase string) error {
	return func(status int, phrase string) error {
		if err != nil {
			return err
		}
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		if err == nil && (res.StatusCode != status || !strings.Contains(string(body), phrase)) {
			err = fmt.Errorf("got %d %.300q, want %d and %q", res.StatusCode, body, status, phrase)
		}
		return err
	}
}

// respondEmptyJSON reads the request's body, and responds with an empty JSON object.
func respondEmptyJSON(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "{}")
}

// reportRealKey responds with whether the request carries realKey, without revealing the key.
func reportRealKey(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(w, "has the real key:", r.Header.Get("X-Api-Key") == realKey)
}

// gitHandler serves the repositories under root with `git http-backend`, which gets env as
// further variables.
func gitHandler(t testing.TB, root string, env ...string) http.HandlerFunc {
	backend := &cgi.Handler{
		Path: assert.Must(exec.LookPath("git"))(t),
		Args: []string{"http-backend"},
		Env:  append([]string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}, env...),
	}
	return func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // Package cgi refuses a chunked body, although git can read one.
		backend.ServeHTTP(w, r)
	}
}

// jsonString returns text as a JSON string literal.
func jsonString(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}
