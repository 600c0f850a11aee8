package format

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/console"
)

// Rule describes a rule with its action and scope, such as "always allow example.com". The result is escaped.
func Rule(rule api.Rule) string {
	if rule.Scope == api.ScopeAlways {
		return console.Escape(fmt.Sprintf("always %s %s", rule.Action, rule.Rule))
	}
	return console.Escape(fmt.Sprintf("%s %s for session %s", rule.Action, rule.Rule, rule.SessionName))
}

// AddedRule returns the sentence that confirms a new rule, or says that it already existed. The result is escaped.
func AddedRule(added api.MadeRule) string {
	opening := "Made"
	if added.Existed {
		opening = "There already is"
	}
	return fmt.Sprintf("%s rule %s: %s.", opening, console.Cell(added.ID), Rule(added.Rule))
}

// Backend describes a backend by its host and its URL.
func Backend(b allowlist.Backend) string { return b.Rule().String() + " at " + b.URL() }

// Request describes a record's request by its method and URL, followed by notes in brackets. The result is escaped.
func Request(r api.Record) string {
	var scheme, defaultPort string
	switch {
	case r.Method == http.MethodConnect:
	case r.Kind == filter.KindHTTP:
		scheme, defaultPort = "http://", ":80"
	default:
		scheme, defaultPort = "https://", ":443"
	}
	target := r.Host
	if r.Port != 0 {
		target = strings.TrimSuffix(net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))), defaultPort)
	}
	text := r.Method + " " + scheme + target + r.Path
	if r.Reason == filter.ModelNotAllowed && r.Model != "" {
		text += "  [model " + r.Model + "]"
	}
	if r.Backend != "" {
		text += "  [backend " + r.Backend + "]"
	}
	if r.Credential != "" {
		text += "  [credential " + r.Credential + "]"
	}
	if r.FetchedBy != "" {
		text += "  [for " + r.FetchedBy + " to fetch]"
	}
	if r.Usage != nil && !r.Open {
		text += "  [" + strings.TrimSpace(r.Model+" "+Tokens(*r.Usage)) + " tokens]"
	}
	if strings.HasPrefix(r.NeededRule, "tool:") {
		text += "  [needs " + r.NeededRule + "]"
	}
	return console.Escape(text)
}

// Tokens returns the total number of tokens, with a tilde before it if it is an estimate.
func Tokens(usage inject.Usage) string {
	if usage.Estimated {
		return "~" + humanize.Comma(usage.Total())
	}
	return humanize.Comma(usage.Total())
}

// FirstRequest returns the method and path of the request that caused a pending entry, or "" if they were not seen.
func FirstRequest(entry api.Pending) string {
	return strings.TrimSpace(entry.Method + " " + entry.Path)
}

// HoldLeft says how much longer a pending entry's requests are held.
func HoldLeft(entry api.Pending) string {
	if left := time.Until(entry.HeldUntil).Round(time.Second); left > 0 {
		return left.String() + " more"
	}
	return "no longer"
}

// HostRule returns a pending entry's rule without its methods and path. That is the rule which
// denies the entry, because a deny always covers a whole host.
func HostRule(entry api.Pending) string {
	rule, _ := allowlist.ParseRule(entry.Rule) // The server has written it, so it is valid.
	return rule.HostWide().String()
}
