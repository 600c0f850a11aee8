package session

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
)

// Cautions returns those about a host that a session, given by its id, asks for,
// and about the rule that it is offered.
// It waits for a change of the rules, so it is not for the data path.
func (r *Registry) Cautions(session, host, offered string) []api.Caution {
	rule, _ := allowlist.ParseRule(offered)
	if rule.Tool() != "" {
		return []api.Caution{{Kind: api.CautionProviderTool, Text: "Sandstile cannot see what the provider then reads or reaches, which may be any host"}}
	}
	cautions := []api.Caution{}
	add := func(kind api.CautionKind, format string, args ...any) {
		cautions = append(cautions, api.Caution{Kind: kind, Text: fmt.Sprintf(format, args...)})
	}
	var keys inject.Keyring
	if s := r.lookUp(session); s != nil {
		keys = s.live.Keys
		if s.widensReads(rule) {
			add(api.CautionUpload, "Only reading is allowed so far. This also lets the sandbox upload, push and publish there")
		}
	}
	if rule.IsTunnel() {
		add(api.CautionUninspected, "A tunnel hides its requests: it can carry uploads, and reach other sites on the same server. "+
			"If the client only lacks Sandstile's CA, give it that instead")
	}

	parsed, err := allowlist.ParseHost(host)
	if _, literal := parsed.Addr(); err != nil || literal {
		return cautions
	}
	if allowed := r.imitated(session, host, keys); allowed != "" {
		add(api.CautionLookAlike, "Looks like %s, which is allowed", allowed)
	}
	return append(cautions, nameCautions(parsed, keys)...)
}

// CautionsAmong returns those about a name that is offered beside others which are trusted,
// before there is a session.
func CautionsAmong(name allowlist.Host, trusted []allowlist.Host) (cautions []api.Caution) {
	var found resemblance
	for _, other := range trusted {
		found.compare(name.String(), other.String())
	}
	if imitated := found.imitated(); imitated != "" {
		cautions = append(cautions, api.Caution{Kind: api.CautionLookAlike, Text: "Looks like " + imitated})
	}
	return append(cautions, nameCautions(name, nil)...)
}

// nameCautions returns those that depend on no rule.
func nameCautions(name allowlist.Host, keys inject.Keyring) (cautions []api.Caution) {
	add := func(kind api.CautionKind, format string, args ...any) {
		cautions = append(cautions, api.Caution{Kind: kind, Text: fmt.Sprintf(format, args...)})
	}
	host := name.String()
	if strings.Contains("."+host, ".xn--") {
		if shown, err := idna.Display.ToUnicode(host); err == nil {
			add(api.CautionPunycode, "Punycode, which can imitate a name: %s", shown)
		} else {
			add(api.CautionPunycode, "Punycode that is not valid")
		}
	}
	if suffix, icann := publicsuffix.PublicSuffix(host); !icann && strings.Contains(suffix, ".") {
		add(api.CautionSharedSuffix, "Anyone can host under %s", suffix)
	}
	if inject.IsAIHost(name) && !keys.HasHost(name) {
		add(api.CautionAIHost, "An AI host: an allow lets any key reach it")
	}
	return cautions
}

// widensReads reports whether rule allows writes where s may only read.
func (s *openSession) widensReads(rule allowlist.Rule) bool {
	const httpsPort = 443
	target, ok := rule.Target(httpsPort)
	if !ok || rule.HasRead() || rule.IsTunnel() {
		return false
	}
	verdict := s.live.Rules.Decide(allowlist.Query{Target: target, Method: http.MethodGet, Path: cmp.Or(rule.Path(), "/"), Read: true})
	return verdict.Action == allowlist.Allow && verdict.Rule.HasRead()
}

// imitated returns an allowed name that host looks like, or "".
func (r *Registry) imitated(session, host string, keys inject.Keyring) string {
	r.changing.Lock()
	found := r.rules.names.resemblance(session, host)
	r.changing.Unlock()
	for _, key := range keys {
		for _, target := range key.Credential.Targets() {
			found.compare(host, target.Host.String())
		}
	}
	return found.imitated()
}
