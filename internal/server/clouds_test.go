package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testcloud"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const cloudCredentials = `credentials:
- {name: vertex, profile: claude-vertex, project: shop, region: global, file: account.json}
- {name: bedrock, profile: claude-bedrock, region: eu-west-1, aws_profile: work}`

// startResolvingProxy starts an upstream proxy that takes the names of the test's hosts.
func startResolvingProxy(ts *testServer) net.Addr {
	byAddress := ts.UpstreamProxy("http", nil).Host
	return testnet.Serve(ts.t, func(client *net.TCPConn) {
		req := assert.Must(http.ReadRequest(bufio.NewReader(client)))(ts.t)
		next := assert.Must(new(net.Dialer).DialContext(ts.t.Context(), "tcp", byAddress))(ts.t)
		fmt.Fprintf(next, "CONNECT %s:443 HTTP/1.1\r\n\r\n", ts.Addr(req.URL.Hostname()))
		go func() {
			_, _ = io.Copy(next, client)
			_ = next.Close()
		}()
		_, _ = io.Copy(client, next)
	})
}

func TestCloudsGiveTokensThroughTheCompanysProxy(t *testing.T) {
	const stsHost, tokenHost = "sts.test", "token.test"
	ts := newTestServer(t)
	ts.network = fmt.Sprintf("upstream: {proxy: 'http://%s', ca_file: roots.pem}\n", startResolvingProxy(ts))
	ts.writeFile("account.json", strings.Replace(testcloud.ServiceAccountKey(), testcloud.TokenHost, tokenHost, 1))
	ts.writeFile("aws", "[profile work]\nrole_arn = arn:aws:iam::123456789012:role/a\nweb_identity_token_file = "+ts.path("key"))
	t.Setenv("AWS_CONFIG_FILE", ts.path("aws"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_ENDPOINT_URL_STS", "https://"+stsHost)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")

	var refuses atomic.Bool
	ts.HTTPS(tokenHost, func(w http.ResponseWriter, r *http.Request) {
		if refuses.Load() {
			r.Header.Del("Content-Type")
		}
		testcloud.ServeToken(w, r, realKey, time.Hour)
	})
	ts.HTTPS(stsHost, func(w http.ResponseWriter, _ *http.Request) {
		if refuses.Load() {
			http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, "<%s><%s><Credentials><AccessKeyId>made-up-id</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>made-up-session</SessionToken>"+
			"<Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></%[2]s></%[1]s>", "AssumeRoleWithWebIdentityResponse", "AssumeRoleWithWebIdentityResult", realKey)
	})

	ts.start(cloudCredentials)
	credentials := listItems[api.Credential](ts, "/v1/credentials")
	assert.Equal(t, len(credentials), 2)
	for _, c := range credentials {
		if c.Health != inject.Healthy || c.Expires.IsZero() {
			t.Errorf("got %+v", c)
		}
	}

	check := func() ([]string, error) { return server.CheckConfig(t.Context(), ts.options(cloudCredentials).Config) }
	assert.Equal(t, assert.Must(check())(t), nil)
	refuses.Store(true)
	assert.Contains(t, fmt.Sprint(assert.Must(check())(t)), "invalid_grant", "AWS profile work gave no keys", "AccessDenied")
	ts.writeFile("account.json", "{}")
	_, err := check()
	assert.ErrorContains(t, err, "neither service_account nor authorized_user")
}
