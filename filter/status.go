package filter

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

// ownHost is answered by the filter, so that an agent can find out why it was
// stopped. No real host can have the name (RFC 6761, section 6.4).
var ownHost, _ = allowlist.ParseHost("sandstile.invalid")

// How much a status lists.
const (
	maxStatusRules    = 500
	maxStatusRefusals = 20
)

// A status is what a sandbox may know of its own session.
type status struct {
	Session         string          `json:"session"`
	Allowed         []string        `json:"allowed"`
	MoreAllowed     bool            `json:"more_allowed"`
	CredentialHosts []string        `json:"credential_hosts"`
	Pending         []statusEntry   `json:"pending"`
	Refusals        []statusRefusal `json:"refusals"`
}

type statusEntry struct {
	Rule      string    `json:"rule"`
	Count     int       `json:"count"`
	HeldUntil time.Time `json:"held_until"`
	Message   string    `json:"message"`
}

type statusRefusal struct {
	Time    time.Time `json:"time"`
	Method  string    `json:"method"`
	Host    string    `json:"host"`
	Port    uint16    `json:"port"`
	Path    string    `json:"path"`
	Outcome Outcome   `json:"outcome"`
	Reason  Reason    `json:"reason"`
	Message string    `json:"message"`
}

// latestRefusals has what a sandbox was told, newest first. A record's detail would
// not do: it has causes that are only for the user, such as a private address.
type latestRefusals struct {
	mu   sync.Mutex
	list []statusRefusal
}

// add replaces an earlier refusal that is the same, so that retries push no other out.
func (l *latestRefusals) add(record Record, r *refusal) {
	latest := statusRefusal{record.Time.UTC(), record.Method, record.Host, record.Port, record.Path, record.Outcome, record.Reason, recordText(r.text)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list = slices.DeleteFunc(l.list, func(earlier statusRefusal) bool {
		earlier.Time = latest.Time
		return earlier == latest
	})
	l.list = slices.Insert(l.list[:min(len(l.list), maxStatusRefusals-1)], 0, latest)
}

func (s *activeSession) status() status {
	rules, more := s.Rules.Allows(maxStatusRules)
	if s.ReadOnly != nil {
		rules, more = nil, false
	}
	st := status{Session: s.Name, Allowed: []string{}, MoreAllowed: more, CredentialHosts: []string{}, Pending: []statusEntry{}}
	for _, rule := range rules {
		st.Allowed = append(st.Allowed, rule.String())
	}
	for _, key := range s.Keys {
		for _, target := range key.Credential.Targets() {
			host := allowlist.RuleFor(target).String()
			if s.Rules.Decide(allowlist.Query{Target: target, Need: allowlist.NoRule}).Action == allowlist.Allow && !slices.Contains(st.CredentialHosts, host) {
				st.CredentialHosts = append(st.CredentialHosts, host)
			}
		}
	}
	for _, p := range s.Rules.Pending() {
		st.Pending = append(st.Pending, statusEntry{p.Rule.String(), p.Count, p.HeldUntil.UTC(), "Ask your user to " + howToAllow(s.Name, p.Rule) + "."})
	}
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	st.Refusals = append([]statusRefusal{}, s.refusals.list...)
	return st
}

func (st status) text() []byte {
	var out bytes.Buffer
	section := func(heading string, lines []string) {
		if len(lines) == 0 {
			lines = []string{"none"}
		}
		fmt.Fprintf(&out, "\n%s:\n  %s\n", heading, strings.Join(lines, "\n  "))
	}
	fmt.Fprintf(&out, "This is Sandstile, the proxy of the session %s. Only your user can change what it allows.\n", st.Session)

	allowed := st.Allowed
	if st.MoreAllowed {
		allowed = append(allowed, "and more, which are not listed")
	}
	for _, host := range st.CredentialHosts {
		allowed = append(allowed, host+" (only its credential's routes, with your stand-in)")
	}
	section("Allowed", allowed)

	var pending, refusals []string
	for _, p := range st.Pending {
		pending = append(pending, fmt.Sprintf("%s (requests: %d). %s", p.Rule, p.Count, p.Message))
	}
	section("Waiting for your user's decision", pending)
	for _, r := range st.Refusals {
		target := net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
		refusals = append(refusals, fmt.Sprintf("%s %s (%s) %s %s%s\n    %s", r.Time.Format(time.RFC3339), r.Outcome, r.Reason, r.Method, target, r.Path, r.Message))
	}
	section("Latest refusals and failures, newest first", refusals)
	return out.Bytes()
}

// checkOwnRequest stands in for the rules, which have no say about ownHost.
func (x *exchange) checkOwnRequest() error {
	g := x.greeting
	reads := g.kind == KindTunnel || (g.method == http.MethodGet || g.method == http.MethodHead) && !g.hasBody
	if !reads || x.target.Port != httpPort && x.target.Port != httpsPort {
		return notForStatus()
	}
	x.record.Detail = "Sandstile answered this itself, and nothing left."
	return nil
}

func (x *exchange) answerStatus(w http.ResponseWriter, r *http.Request) error {
	st := x.session.status()
	mediaType, body := "text/plain; charset=utf-8", st.text()
	if strings.Contains(r.Header.Get("Accept"), "application/json") || r.URL.Query().Get("format") == "json" {
		body, _ = json.Marshal(st) // its types cannot fail
		mediaType, body = "application/json", append(body, '\n')
	}
	header := w.Header()
	header.Set("Content-Type", mediaType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Proxy-Status", "sandstile")
	x.record.Status = http.StatusOK

	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Now().Add(headTimeout)) // for a client that does not read
	n, err := w.Write(body)
	if x.meter.Received(n); err != nil || controller.Flush() != nil {
		return errClientLeft
	}
	_ = controller.SetWriteDeadline(time.Time{})
	return nil
}
