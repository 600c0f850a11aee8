package session

import (
	"fmt"
	"slices"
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
	AIHost       CautionKind = "ai_host"       // an allow tunnels it
)

// A Caution is something that a person should know before allowing a host.
type Caution struct {
	Kind CautionKind `json:"kind" enum:"look_alike,punycode,shared_suffix,ai_host"`
	Text string      `json:"text"`
}

// Cautions returns those about a host that a session, given by its id, asks for.
// It may read every rule, so it is not for the data path.
func (r *Registry) Cautions(session, host string) []Caution {
	cautions := []Caution{}
	parsed, err := allowlist.ParseHost(host)
	if _, literal := parsed.Addr(); err != nil || literal {
		return cautions
	}
	add := func(kind CautionKind, format string, args ...any) {
		cautions = append(cautions, Caution{kind, fmt.Sprintf(format, args...)})
	}

	if allowed := r.imitated(session, host); allowed != "" {
		add(LookAlike, "Looks like %s, which is allowed", allowed)
	}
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
	if inject.IsAIHost(parsed) {
		add(AIHost, "An AI host: an allow lets any key reach it")
	}
	return cautions
}

// imitated returns an allowed name that host is one edit from, or "".
func (r *Registry) imitated(session, host string) string {
	r.changing.Lock()
	defer r.changing.Unlock()
	if s := r.lookUp(session); s != nil {
		for _, key := range s.live.Keys {
			for _, target := range key.Credential.Targets() {
				if name := target.Host.String(); imitates(host, name) {
					return name
				}
			}
		}
	}
	return r.rules.imitated(session, host)
}

// allowedName returns the name in an allow rule, without a wildcard or a port.
func allowedName(rule allowlist.Rule) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(rule.HostWide().String(), "*."), ":")
	return name
}

// imitates reports whether host, or a domain that it is in, is one edit from name.
func imitates(host, name string) bool {
	if below, ok := strings.CutSuffix(host, name); ok && (below == "" || name == "" || strings.HasSuffix(below, ".")) {
		return false
	}
	return slices.ContainsFunc([]int{len(name) - 1, len(name), len(name) + 1}, func(length int) bool {
		start := len(host) - length
		return length > 0 && (start == 0 || start > 0 && host[start-1] == '.') && strings.Contains(host[start:], ".") && oneEditApart(host[start:], name)
	})
}

// oneEditApart takes a swap of two neighbours for one edit too.
func oneEditApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return max(len(a), len(b)) == 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
