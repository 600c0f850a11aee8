// Package statuspage is the page at sandstile.invalid, where an agent can find out what its
// session allows and why it was stopped. The proxy answers it by itself.
package statuspage

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// Host is the page's host. No real host can have that name (RFC 6761, section 6.4).
var Host, _ = allowlist.ParseHost("sandstile.invalid")

// MaxRules is how many allow rules a page lists.
const MaxRules = 500

const maxRefusals = 20

// A Page has what a sandbox may know about its own session. No list may be nil.
type Page struct {
	Session         string    `json:"session"`
	Allowed         []string  `json:"allowed"`
	MoreAllowed     bool      `json:"more_allowed"`
	CredentialHosts []string  `json:"credential_hosts"`
	Pending         []Pending `json:"pending"`
	Refusals        []Refusal `json:"refusals"`
}

// Pending is a rule that is waiting for a decision.
type Pending struct {
	Rule      string    `json:"rule"`
	Count     int       `json:"count"`
	HeldUntil time.Time `json:"held_until"`
	Message   string    `json:"message"`
}

// A Refusal is a request that was refused or failed. Its message is what the sandbox was told.
// A record's detail would not do, because it has causes that are only for the user, such as a
// private address.
type Refusal struct {
	Time    time.Time `json:"time"`
	Method  string    `json:"method"`
	Host    string    `json:"host"`
	Port    uint16    `json:"port"`
	Path    string    `json:"path"`
	Outcome string    `json:"outcome"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// Refusals keeps a session's latest refusals. Its zero value is empty.
type Refusals struct {
	mu   sync.Mutex
	list []Refusal
}

// Add replaces an earlier refusal that differs only in its time, so that retries push no other out.
func (r *Refusals) Add(latest Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.DeleteFunc(r.list, func(earlier Refusal) bool {
		earlier.Time = latest.Time
		return earlier == latest
	})
	r.list = slices.Insert(r.list[:min(len(r.list), maxRefusals-1)], 0, latest)
}

// List returns the refusals, newest first.
func (r *Refusals) List() []Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]Refusal{}, r.list...)
}

// Render sets the headers of the response to r and returns its body, as text or as JSON.
func (p Page) Render(r *http.Request, header http.Header) []byte {
	mediaType, body := "text/plain; charset=utf-8", p.text()
	if strings.Contains(r.Header.Get("Accept"), "application/json") || r.URL.Query().Get("format") == "json" {
		body, _ = json.Marshal(p) // These types always marshal.
		mediaType, body = "application/json", append(body, '\n')
	}
	header.Set("Content-Type", mediaType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Proxy-Status", "sandstile")
	return body
}

func (p Page) text() []byte {
	allowed := slices.Clone(p.Allowed)
	if p.MoreAllowed {
		allowed = append(allowed, "and more, which are not listed")
	}
	for _, host := range p.CredentialHosts {
		allowed = append(allowed, host+" (its credential's routes)")
	}
	var pending, refusals []string
	for _, entry := range p.Pending {
		pending = append(pending, fmt.Sprintf("%s (requests: %d). %s", entry.Rule, entry.Count, entry.Message))
	}
	for _, r := range p.Refusals {
		target := net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
		refusals = append(refusals, fmt.Sprintf("%s %s (%s) %s %s%s\n    %s", r.Time.Format(time.RFC3339), r.Outcome, r.Reason, r.Method, target, r.Path, r.Message))
	}

	var out bytes.Buffer
	section := func(heading string, lines []string) {
		if len(lines) == 0 {
			lines = []string{"none"}
		}
		fmt.Fprintf(&out, "\n%s:\n  %s\n", heading, strings.Join(lines, "\n  "))
	}
	fmt.Fprintf(&out, "This is Sandstile, the proxy of the session %s. Only your user can change what it allows.\n", p.Session)
	section("Allowed", allowed)
	section("Waiting for your user's decision", pending)
	section("Latest refusals and failures, newest first", refusals)
	return out.Bytes()
}
