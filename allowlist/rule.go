package allowlist

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

// An Action is what a rule does to the targets that it covers.
type Action string

// A deny beats any allow.
const (
	Allow Action = "allow"
	Deny  Action = "deny"
)

// A Rule covers a set of targets:
//
//	example.com      that name: ports 80 and 443 as an allow, every port as a deny
//	*.example.com    names below it at any depth, not example.com itself
//	example.com:22   that port
//	example.com:*    every port
//	93.184.216.34    that address, when asked for as a literal
//	*                every name; as a deny, every literal too
//
// Equal rules compare equal, however they were spelled.
type Rule struct {
	host     Host // zero with wildcard for "*"
	wildcard bool // covers the names below host
	ports    ports
}

// ports is a port number or one of the two sets below.
type ports int32

const (
	unstatedPorts ports = 0
	everyPort     ports = -1
)

// typedNames maps a name as a person types it to the one that is on the wire.
// ParseHost judges the result, so the profile's own ASCII check is off.
var typedNames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false))

// ParseRule parses a rule as a person types it. A Unicode name becomes
// punycode. [Guard.CheckRule] tells whether the rule should be made.
func ParseRule(s string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(s))
	if err != nil {
		return Rule{}, fmt.Errorf("rule %+.300q: %w", s, err)
	}
	return rule, nil
}

func parseRule(s string) (rule Rule, err error) {
	if strings.ContainsAny(s, "/ ") {
		return Rule{}, errors.New("write only a host, with a port if needed: no scheme, method, path or address range")
	}
	if _, err := netip.ParseAddr(s); err == nil { // an IPv6 address may go without brackets
		rule.host, err = ParseHost(s)
		return rule, err
	}

	pattern, port, hasPort := cutPort(s)
	if rule.ports, err = parsePorts(port, hasPort); err != nil {
		return Rule{}, err
	}
	if pattern == "*" {
		rule.wildcard = true
		return rule, nil
	}
	pattern, rule.wildcard = strings.CutPrefix(pattern, "*.")
	if rule.host, err = parseTypedHost(pattern); err != nil {
		return Rule{}, err
	}
	if rule.wildcard && rule.host.addr.IsValid() {
		return Rule{}, errors.New("a wildcard goes before a name, not an address")
	}
	return rule, nil
}

func parsePorts(s string, stated bool) (ports, error) {
	switch {
	case !stated:
		return unstatedPorts, nil
	case s == "*":
		return everyPort, nil
	}
	port, err := parsePort(s)
	return ports(port), err
}

func parseTypedHost(s string) (Host, error) {
	if name := strings.TrimLeft(s, "*."); name != s {
		if host, err := parseTypedHost(name); err == nil {
			return Host{}, fmt.Errorf("write *.%[1]s for the names below it, or %[1]s for that name alone", host)
		}
	}
	if strings.Contains(s, "*") {
		return Host{}, errors.New("a * may stand only for the start of a name, as in *.example.com")
	}
	if strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }) {
		if strings.ContainsFunc(s, isTypography) {
			return Host{}, errors.New("it holds typographic punctuation: use straight quotes and plain hyphens")
		}
		ascii, err := typedNames.ToASCII(s)
		if err != nil {
			return Host{}, errors.New("the host is no valid international name")
		}
		s = ascii
	}
	host, err := ParseHost(s)
	if err == nil && host.addr.Is4() && host.text != s {
		return Host{}, fmt.Errorf("write the address as four decimal numbers; this spelling means %s", host)
	}
	return host, err
}

// isTypography reports whether r is a quote or a dash that an editor puts in. IDNA
// would encode it, and the rule would silently be for another host.
func isTypography(r rune) bool {
	return r > unicode.MaxASCII && (unicode.In(r, unicode.Quotation_Mark, unicode.Dash) || unicode.IsSymbol(r) || r == '…')
}

// RuleFor returns the rule that a pending entry for target offers.
func RuleFor(target Target) Rule {
	if target.Port == httpPort || target.Port == httpsPort {
		return Rule{host: target.Host}
	}
	return Rule{host: target.Host, ports: ports(target.Port)}
}

// String returns the rule's canonical spelling, which [ParseRule] accepts. The
// zero Rule gives "".
func (r Rule) String() string {
	host := r.host.bracketed()
	if r.wildcard {
		host = strings.TrimSuffix("*."+host, ".")
	}
	switch r.ports {
	case unstatedPorts:
		return host
	case everyPort:
		return host + ":*"
	}
	return host + ":" + strconv.Itoa(int(r.ports))
}

// CheckRule refuses a rule that can never work or that allows a whole public
// suffix. It warns of one that allows a suffix where anyone can host.
func (g Guard) CheckRule(action Action, rule Rule) (warning string, err error) {
	if !rule.wildcard || isReservedDomain(rule.host.text) {
		if err := g.CheckHost(rule.host); err != nil {
			return "", reservedRuleError(action, rule, err)
		}
	}
	if action != Allow || !rule.wildcard || rule.host == (Host{}) {
		return "", nil
	}

	// Asking about a name below the host also finds suffixes like *.ck.
	name := rule.host.text
	suffix, icann := publicsuffix.PublicSuffix("x." + name)
	switch {
	case len(suffix) < len(name):
		return "", nil
	case icann:
		return "", fmt.Errorf("rule %q allows every domain registered under .%s: name the domains that you need", rule, name)
	case strings.Contains(suffix, "."): // else it is merely an unknown top-level domain
		return fmt.Sprintf("anyone can host under %s, so %s lets the sandbox reach strangers' sites", name, rule), nil
	}
	return "", nil
}

func reservedRuleError(action Action, rule Rule, cause error) error {
	if action == Deny {
		return fmt.Errorf("rule %q is not needed: %w, so it is always refused", rule, cause)
	}
	return fmt.Errorf("rule %q can never work: %w, and no rule opens that. "+
		"Run the service inside the sandbox or on its network, where it is reached without the proxy", rule, cause)
}
