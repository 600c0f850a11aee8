//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
)

// This file puts the fake provider behind gateways and other origins.

// serveGateway starts a host that has the provider's API under basePath. It takes the key only in the
// given header, and has no WebSocket.
func (p *fakeProvider) serveGateway(host, basePath, keyHeader string) {
	p.machine.serveHTTPS(host, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get(keyHeader)
		r.Header.Del(keyHeader)
		if !strings.HasPrefix(r.URL.Path, basePath) || r.Header.Get("Upgrade")+r.Header.Get("Authorization")+r.Header.Get("X-Api-Key") != "" {
			p.machine.t.Errorf("the gateway %s got %s %s with %v", host, r.Method, r.URL, r.Header)
			http.NotFound(w, r)
			return
		}
		if r.URL.Path == basePath+"models" { // This is the public API's list, which lacks Codex's catalog.
			fmt.Fprint(w, `{"object":"list","data":[{"id":"mock","object":"model"}]}`)
			return
		}
		if keyHeader != "Authorization" {
			key = "Bearer " + key
		}
		r.Header.Set("Authorization", key)
		p.serve(w, r)
	})
}

// serveWorkspaceOrigin has ChatGPT's account check send Codex on to host, which alone then takes its turns.
func (p *fakeProvider) serveWorkspaceOrigin(host string) {
	m := p.machine
	m.serveHTTPS(host, p.serve)
	m.SetAddrs("chatgpt.com", m.Addr("front."+host).String()) // The plain mock listens on the old address.
	m.serveHTTPS("chatgpt.com", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/accounts/check") && p.begin(r).authorized(r):
			fmt.Fprintf(w, `{"accounts":[{"id":%q,"workspace_backend_origin":"https://%s","account_routing_override":"us"}]}`, accountID, host)
		case strings.HasSuffix(r.URL.Path, "/responses") && strings.HasPrefix(r.Header.Get("Originator"), "codex"):
			m.t.Errorf("Codex sent a turn to chatgpt.com, and not to %s", host)
		default:
			p.serve(w, r)
		}
	})
}
