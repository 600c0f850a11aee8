package filter

import (
	"net/http"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/statuspage"
)

// serveStatusPage answers a request to sandstile.invalid.
func serveStatusPage(t *transaction) error {
	w := t.exchange.Writer
	body := statusPageOf(t.session).Render(t.exchange.Request, w.Header())
	t.entry.Status = http.StatusOK

	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Now().Add(limits.HeaderTimeout)) // The client may never read.
	n, err := w.Write(body)
	t.meter.AddReceived(n)
	if err != nil || controller.Flush() != nil {
		return netconn.ErrClientLeft
	}
	_ = controller.SetWriteDeadline(time.Time{})
	return nil
}

func statusPageOf(s *activeSession) statuspage.Page {
	page := statuspage.Page{Session: s.Name, Allowed: []string{}, CredentialHosts: []string{}, Pending: []statuspage.Pending{}, Refusals: s.refusals.List()}
	if s.ReadOnly == nil { // Allow rules do not apply to a read-only session.
		rules, more := s.Rules.Allows(statuspage.MaxRules)
		page.MoreAllowed = more
		for _, rule := range rules {
			page.Allowed = append(page.Allowed, rule.String())
		}
	}
	for _, key := range s.Keys {
		for _, target := range key.Credential.Targets() {
			host := allowlist.RuleFor(target).String()
			verdict := s.Rules.Decide(allowlist.Query{Target: target, Need: allowlist.NoRule})
			if verdict.Action == allowlist.Allow && !slices.Contains(page.CredentialHosts, host) {
				page.CredentialHosts = append(page.CredentialHosts, host)
			}
		}
	}
	for _, p := range s.Rules.Pending() {
		page.Pending = append(page.Pending, statuspage.Pending{
			Rule: p.Rule.String(), Count: p.Count, HeldUntil: p.HeldUntil.UTC(), Message: "Ask your user to " + howToAllow(s.Name, p.Rule) + ".",
		})
	}
	return page
}
