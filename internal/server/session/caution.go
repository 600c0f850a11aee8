package session

import (
	"cmp"
	"net/http"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session/lookalike"
)

const httpsPort = 443

// Cautions returns what a person should know before allowing a session the offered rule for host.
// It waits for a rule change in progress, so it must not be called on a request's path.
func (r *Registry) Cautions(sessionID, host, offered string) []api.Caution {
	rule, _ := allowlist.ParseRule(offered)
	if rule.Tool() != "" {
		return []api.Caution{{Kind: api.CautionProviderTool, Text: "Sandstile cannot see what the provider then reads or reaches, which may be any host"}}
	}
	cautions := []api.Caution{}
	var keyring inject.Keyring
	if s := r.lookUp(sessionID); s != nil {
		keyring = s.live.Keys
		if s.wouldGainWrites(rule) {
			cautions = append(cautions, api.Caution{
				Kind: api.CautionUpload,
				Text: "Only reading is allowed so far. This also lets the sandbox upload, push and publish there",
			})
		}
	}
	if text := r.describeUnusedCredential(rule, keyring); text != "" {
		cautions = append(cautions, api.Caution{Kind: api.CautionNoCredential, Text: text})
	}
	if rule.IsTunnel() {
		cautions = append(cautions, api.Caution{
			Kind: api.CautionUninspected,
			Text: "A tunnel hides its requests: it can carry uploads, and reach other sites on the same server. " +
				"If the client only lacks Sandstile's CA, give it that instead",
		})
	}

	name, err := allowlist.ParseHost(host)
	if _, isAddress := name.Addr(); err != nil || isAddress {
		return cautions
	}
	if imitated := r.imitatedName(sessionID, host, keyring); imitated != "" {
		cautions = append(cautions, api.Caution{Kind: api.CautionLookAlike, Text: "Looks like " + imitated + ", which is allowed"})
	}
	return append(cautions, nameCautions(name, keyring)...)
}

// CautionsForName returns the cautions about a name that is offered before there is a session. It
// looks for imitations of the trusted names.
func CautionsForName(name allowlist.Host, trusted []allowlist.Host) (cautions []api.Caution) {
	var match lookalike.Match
	for _, other := range trusted {
		match.Compare(name.String(), other.String())
	}
	if imitated := match.Imitated(); imitated != "" {
		cautions = append(cautions, api.Caution{Kind: api.CautionLookAlike, Text: "Looks like " + imitated})
	}
	return append(cautions, nameCautions(name, nil)...)
}

// nameCautions returns the cautions that do not depend on any rule.
func nameCautions(name allowlist.Host, keyring inject.Keyring) (cautions []api.Caution) {
	host := name.String()
	if strings.Contains("."+host, ".xn--") {
		text := "Punycode that is not valid"
		if decoded, err := idna.Display.ToUnicode(host); err == nil {
			text = "Punycode, which can imitate a name: " + decoded
		}
		cautions = append(cautions, api.Caution{Kind: api.CautionPunycode, Text: text})
	}
	if suffix, icann := publicsuffix.PublicSuffix(host); !icann && strings.Contains(suffix, ".") {
		cautions = append(cautions, api.Caution{Kind: api.CautionSharedSuffix, Text: "Anyone can host under " + suffix})
	}
	if inject.IsAIHost(name) && !keyring.HasHost(name) {
		cautions = append(cautions, api.Caution{Kind: api.CautionAIHost, Text: "An AI host: an allow lets any key reach it"})
	}
	return cautions
}

// describeUnusedCredential returns a caution if there is a credential for the rule's host, since a person
// may expect that the rule adds it. Otherwise it returns "".
func (r *Registry) describeUnusedCredential(rule allowlist.Rule, keyring inject.Keyring) string {
	host := rule.Host()
	if keyring.HasHost(host) {
		text := "The session's credential for this host does not cover the request, so this lets it pass without the credential"
		if !rule.HasRead() {
			text += ". The sandbox could then also upload there with a key of its own"
		}
		return text
	}
	for _, credential := range r.options().Credentials {
		if !inject.IsAIHost(host) && (inject.Keyring{{Credential: credential}}).HasHost(host) {
			return "This adds no token. For that, open the session with --credential " + credential.Name()
		}
	}
	return ""
}

// wouldGainWrites reports whether rule allows writes where the session may only read.
func (s *openSession) wouldGainWrites(rule allowlist.Rule) bool {
	target, ok := rule.Target(httpsPort)
	if !ok || rule.HasRead() || rule.IsTunnel() {
		return false
	}
	verdict := s.live.Rules.Decide(allowlist.Query{Target: target, Method: http.MethodGet, Path: cmp.Or(rule.Path(), "/"), Read: true})
	return verdict.Action == allowlist.Allow && verdict.Rule.HasRead()
}

// imitatedName returns the name that host looks like, or "". It considers the session's allow rules
// and the hosts of its credentials.
func (r *Registry) imitatedName(sessionID, host string, keyring inject.Keyring) string {
	r.changeMu.Lock()
	match := r.rules.allowedNames.Match(sessionID, host)
	r.changeMu.Unlock()
	for _, key := range keyring {
		for _, target := range key.Credential.Targets() {
			match.Compare(host, target.Host.String())
		}
	}
	return match.Imitated()
}
