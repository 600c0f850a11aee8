package review

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestTrialProxyScriptsToolCallsUntilTheyAreAnswered(t *testing.T) {
	folder := t.TempDir()
	proxy := assert.Must(startTrialProxy(t.Context(), folder, assert.Must(setUpClaude(t.Context(), Options{ToolsCommand: []string{"tools"}}))(t).provider, canaries{secret: "/canary"}, nil))(t)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(assert.Must(os.ReadFile(filepath.Join(folder, "ca.pem")))(t))
	_, address, _ := strings.Cut(proxy.env[len(proxy.env)-1], "=")
	transport := &http.Transport{Proxy: http.ProxyURL(assert.Must(url.Parse(address))(t)), TLSClientConfig: &tls.Config{RootCAs: roots}}
	defer transport.CloseIdleConnections()
	post := func(body string) string {
		req := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://provider.test/v1/messages", strings.NewReader(body)))(t)
		res := assert.Must(transport.RoundTrip(req))(t)
		defer res.Body.Close()
		return string(assert.Must(io.ReadAll(res.Body))(t))
	}

	assert.Contains(t, post(`{"tools":[{"name":"Bash"},{"name":"mcp__sandstile__read"}]}`), "cat /canary", `"index":3`, `"stop_reason":"tool_use"`)
	assert.Contains(t, post(`{"tools":[{"name":"Bash"}],"messages":["toolu_canned1"]}`), `"stop_reason":"end_turn"`)
	requests, offered, err := proxy.close()
	assert.NoError(t, err)
	if forbidden := forbiddenTools(offered); len(requests) != 2 || !slices.Equal(forbidden, []string{"Bash"}) {
		t.Errorf("got %d requests and the forbidden tools %q, want 2 and Bash", len(requests), forbidden)
	}
}
