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
)

// A CautionKind says why a host deserves a second look.
type CautionKind string

// The kinds of caution.
const (
	LookAlike    CautionKind = "look_alike"    // one edit from an allowed host
	Punycode     CautionKind = "punycode"      // an international name
	SharedSuffix CautionKind = "shared_suffix" // anyone can host there
	AIHost       CautionKind = "ai_host"       // an allow lets any key reach it
	ProviderTool CautionKind = "provider_tool" // its targets cannot be seen
	Uninspected  CautionKind = "uninspected"   // the rule is a TUNNEL
	Upload       CautionKind = "upload"        // only reads are allowed so far
)

// A Caution is something that a person should know before allowing a host.
type Caution struct {
	Kind CautionKind `json:"kind" enum:"look_alike,punycode,shared_suffix,ai_host,provider_tool,uninspected,upload"`
	Text string      `json:"text"`
}

// Cautions returns those about a host that a session, given by its id, asks for,
// and about the rule that it is offered.
// It waits for a change of the rules, so it is not for the data path.
func (r *Registry) Cautions(session, host, offered string) []Caution {
	rule, _ := allowlist.ParseRule(offered)
	if rule.Tool() != "" {
		return []Caution{{ProviderTool, "Sandstile cannot see what the provider then reads or reaches, which may be any host"}}
	}
	cautions := []Caution{}
	add := func(kind CautionKind, format string, args ...any) {
		cautions = append(cautions, Caution{kind, fmt.Sprintf(format, args...)})
	}
	var keys inject.Keyring
	if s := r.lookUp(session); s != nil {
		keys = s.live.Keys
		if s.widensReads(rule) {
			add(Upload, "Only reading is allowed so far. This also lets the sandbox upload, push and publish there")
		}
	}
	if rule.IsTunnel() {
		add(Uninspected, "A tunnel hides its requests: it can carry uploads, and reach other sites on the same server. "+
			"If the client only lacks Sandstile's CA, give it that instead")
	}

	parsed, err := allowlist.ParseHost(host)
	if _, literal := parsed.Addr(); err != nil || literal {
		return cautions
	}
	if allowed := r.imitated(session, host, keys); allowed != "" {
		add(LookAlike, "Looks like %s, which is allowed", allowed)
	}
	return append(cautions, nameCautions(parsed, keys)...)
}

// CautionsAmong returns those about a name that is offered beside others which are trusted,
// before there is a session.
func CautionsAmong(name allowlist.Host, trusted []allowlist.Host) (cautions []Caution) {
	var found resemblance
	for _, other := range trusted {
		found.compare(name.String(), other.String())
	}
	if imitated := found.imitated(); imitated != "" {
		cautions = append(cautions, Caution{LookAlike, "Looks like " + imitated})
	}
	return append(cautions, nameCautions(name, nil)...)
}

// nameCautions returns those that depend on no rule.
func nameCautions(name allowlist.Host, keys inject.Keyring) (cautions []Caution) {
	add := func(kind CautionKind, format string, args ...any) {
		cautions = append(cautions, Caution{kind, fmt.Sprintf(format, args...)})
	}
	host := name.String()
	if strings.Contains("."+host, ".xn--") {
		if shown, err := idna.Display.ToUnicode(host); err == nil {
			add(Punycode, "Punycode, which can imitate a name: %s", shown)
		} else {
			add(Punycode, "Punycode that is not valid")
		}
	}
	if suffix, icann := publicsuffix.PublicSuffix(host); !icann && strings.Contains(suffix, ".") {
		add(SharedSuffix, "Anyone can host under %s", suffix)
	}
	if inject.IsAIHost(name) && !keys.HasHost(name) {
		add(AIHost, "An AI host: an allow lets any key reach it")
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
