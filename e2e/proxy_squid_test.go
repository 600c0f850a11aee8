//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestBehindAStrictSquid(t *testing.T) {
	m := newStoppedMachine(t)
	describe := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<%s%s %q>", r.Host, r.RequestURI, r.Header.Get("Proxy-Authorization"))
	})
	m.SetAddrs("nexus.corp.example", "10.213.7.1")
	for _, name := range []string{"www.example.com", "hidden.example.com", "nexus.corp.example"} {
		m.serveHTTPS(name, describe)
	}
	m.serveHost("www.example.com", "http", &http.Server{Handler: describe})
	m.Addr("closed.example.com")
	accessLog := m.startSquid("hidden.example.com")

	config := "allow: ['*.example.com:*', npm.corp.internal, nexus.corp.example]\nupstream:\n" + behindSquid +
		"  backends: [{host: npm.corp.internal, url: 'https://nexus.corp.example/npm'}]\n"
	m.writeFile(configFile, config)
	m.startServe()
	var shown strings.Builder
	curl := func(arguments string, phrases ...string) {
		t.Helper()
		shown.WriteString(m.run(inSession("default", "curl -sSi "+arguments), phrases...))
	}
	for _, url := range []string{"https://www.example.com/", "http://www.example.com/", "https://hidden.example.com/"} {
		curl(url, "502", "can set upstream.by_name")
	}
	curl("https://npm.corp.internal/", "502", "upstream.no_proxy")

	m.writeFile(configFile, config+"  by_name: true\n")
	m.run("sandstile check && sandstile reload")
	curl("https://www.example.com/a", `<www.example.com/a "">`)
	curl("https://hidden.example.com/a", `<hidden.example.com/a "">`)
	curl("'http://www.example.com/a%2Fb?c=%7c&'", `<www.example.com/a%2Fb?c=%7c& "">`)
	curl("https://npm.corp.internal/a", `<nexus.corp.example/npm/a "">`)
	curl("https://nexus.corp.example/a", "403", "upstream.backends")
	curl("http://hidden.example.com/a", "502", "only inspected HTTPS")
	curl("https://www.example.com:8443/a", "502", "its 403")
	m.eventually("cat "+accessLog, "CONNECT www.example.com:8443", "GET http://www.example.com/a%2Fb")
	m.eventually("sandstile log", "[backend https://nexus.corp.example/npm]")

	// Squid would answer each of these with the request's headers, and so with the password.
	curl("http://closed.example.com/", "502", "made no connection")
	curl("http://www.example.com:25/", "502", "its 403")
	curl("-X TRACE -H 'Max-Forwards: 0' http://www.example.com/", "502", "CONNECT to an address")

	m.run("sandstile session new unseen --inspect=false")
	m.run(inSession("unseen", "! curl -sSv https://www.example.com/"), "502", "CONNECT to an address")

	m.writeFile("squid-password", "another password")
	m.run("sandstile reload")
	curl("http://www.example.com/", "502", "upstream.proxy_password_file")
	curl("https://www.example.com/", "502", "upstream.proxy_password_file")
	m.writeFile("squid-password", "")
	m.runFailing("sandstile check", "upstream.proxy_password_file", "the password alone")
	m.runFailing("sandstile reload", "upstream.proxy_password_file")

	shown.WriteString(m.run("sandstile log --json && cat serve.log"))
	for _, secret := range []string{squidPassword, base64.StdEncoding.EncodeToString([]byte(squidUser + ":" + squidPassword))[:16]} {
		if strings.Contains(shown.String(), secret) {
			t.Errorf("the proxy's password is shown:\n%s", &shown)
		}
	}
}
