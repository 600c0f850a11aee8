package allowlist

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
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
// An allow may also have methods, a path, or both. It then covers only such
// requests, and so a connection only if each request in it is decided:
//
//	GET,HEAD example.com/docs/*
//
// Among the methods, READ stands for every request that only fetches:
//
//	READ example.com
//
// TUNNEL allows one host, and has its connections pass without inspection:
//
//	TUNNEL example.com
//
// Or a rule is for a tool that a model's provider runs, which no other rule covers:
//
//	tool:web_search
//
// Equal rules compare equal, however they were spelled.
type Rule struct {
	host     Host // zero with wildcard for "*"
	wildcard bool // covers the names below host
	ports    ports
	requests requestSet
	tunnel   bool   // if set, requests is zero
	tool     string // if set, all else is zero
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

// ParseRule parses a rule as a person types it, or pastes it as a URL. A Unicode
// name becomes punycode. [Guard.CheckRule] tells whether the rule should be made.
func ParseRule(s string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(s))
	if err != nil {
		return Rule{}, fmt.Errorf("rule %+.300q: %w", secretsInURL.ReplaceAllString(s, "$1..."), err)
	}
	return rule, nil
}

// secretsInURL finds a user with a password, and a query.
var secretsInURL = regexp.MustCompile(`(^|//| )[^/ ]*@|\?.*`)

func parseRule(s string) (Rule, error) {
	if name, ok := cutTool(s); ok {
		return parseTool(name)
	}
	if !isUnusualMethod(strings.ToUpper(s)) || isPseudoMethod(s) {
		return Rule{}, errors.New(`a method needs a host after it; between YAML's brackets, quote a rule with a comma, like "GET,HEAD example.com/*"`)
	}
	if slices.Contains(notMethods, strings.ToUpper(s)) {
		return Rule{}, errors.New("that is no host; in a file of rules, write deny before each rule that it is for")
	}
	space := strings.LastIndexAny(s, " \t")
	methods, err := parseMethods(s[:space+1])
	if err != nil {
		return Rule{}, err
	}
	authority, path, err := splitURL(s[space+1:])
	if err != nil {
		return Rule{}, err
	}
	if _, err := netip.ParsePrefix(authority + path); err == nil && methods == "" {
		return Rule{}, errors.New("a rule is for one address, not an address range")
	}
	rule, err := parseAuthority(authority)
	if err != nil {
		return Rule{}, err
	}
	if methods == tunnelWord && len(path) <= len("/") {
		return rule.Tunnel(), nil
	}
	if methods == Read && path == "/" && strings.Contains(s, "://") { // as a browser shows a host
		path = ""
	}
	rule.requests, err = parseRequestSet(methods, path)
	return rule, err
}

// splitURL drops the scheme of the web, which a rule covers in both forms.
func splitURL(s string) (authority, path string, err error) {
	if scheme, rest, ok := strings.Cut(s, "://"); ok && !strings.Contains(scheme, "/") {
		if s = rest; !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
			return "", "", errors.New("for another scheme than http and https, write the host and its port, like example.com:22")
		}
	}
	end := strings.IndexAny(s+"/", "/?#")
	if authority, path = s[:end], s[end:]; strings.Contains(authority, "@") {
		if strings.Contains(authority[strings.LastIndex(authority, "@"):], ":") && strings.HasPrefix(authority, "git@") {
			return "", "", errors.New("for git over ssh, write the host and its port, like example.com:22")
		}
		return "", "", errors.New("leave the user and password out")
	}
	if path != "" && path[0] != '/' {
		path = "/" + path
	}
	return authority, path, nil
}

func parseAuthority(s string) (rule Rule, err error) {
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

// RuleFor returns the rule that a pending entry for all of target offers.
func RuleFor(target Target) Rule {
	if target.Port == httpPort || target.Port == httpsPort {
		return Rule{host: target.Host}
	}
	return Rule{host: target.Host, ports: ports(target.Port)}
}

// HasPath reports whether r is a method or path rule.
func (r Rule) HasPath() bool { return r.requests != requestSet{} }

// HostWide returns r without its methods, its path and its TUNNEL.
func (r Rule) HostWide() Rule {
	r.requests, r.tunnel = requestSet{}, false
	return r
}

// Host returns the host that r names. With a wildcard, r covers the names below that.
func (r Rule) Host() Host { return r.host }

// Target returns the one host and port that r names, taking defaultPort if it
// states none. It fails for a wildcard in either, and for a tool.
func (r Rule) Target(defaultPort uint16) (target Target, ok bool) {
	if r.wildcard || r.ports == everyPort || r.tool != "" {
		return Target{}, false
	}
	return Target{Host: r.host, Port: cmp.Or(uint16(r.ports), defaultPort)}, true
}

// At returns r's methods and path, or its TUNNEL, on the hosts and ports of [RuleFor]. A tool's
// rule is the same anywhere.
func (r Rule) At(target Target) Rule {
	if r.tool != "" {
		return r
	}
	rule := RuleFor(target)
	rule.requests, rule.tunnel = r.requests, r.tunnel
	return rule
}

// Path returns r's path as it is written, or "".
func (r Rule) Path() string { return r.requests.sample() }

// Methods returns those that r is limited to, or nil.
func (r Rule) Methods() []string {
	if r.requests.methods == "" {
		return nil
	}
	return strings.Split(r.requests.methods, ",")
}

// CoversRequest reports whether r's methods and path have a request to one of its
// targets. The path is as it is sent, without the query. [Read] covers nothing here,
// since a method and a path do not show that a request only fetches.
func (r Rule) CoversRequest(method, path string) bool {
	return !r.HasPath() || r.requests.covers(method, path) && !(Query{Method: method, Path: path}).isAmbiguous()
}

// String returns the rule's canonical spelling, which [ParseRule] accepts. The
// zero Rule gives "". It has no quote, and no byte but printable ASCII.
func (r Rule) String() string {
	switch {
	case r.tool != "":
		return toolPrefix + r.tool
	case r.tunnel:
		return tunnelWord + " " + r.authority()
	case r.CoversAllReads():
		return Read + " " + r.authority()
	}
	text := r.authority() + r.requests.sample()
	if r.requests.methods != "" {
		return r.requests.methods + " " + text
	}
	return text
}

func (r Rule) authority() string {
	host := r.host.bracketed()
	if r.wildcard {
		host = strings.TrimSuffix("*."+host, ".")
	}
	if r.readsAsAWord() {
		host += "."
	}
	switch r.ports {
	case unstatedPorts:
		return host
	case everyPort:
		return host + ":*"
	}
	return host + ":" + strconv.Itoa(int(r.ports))
}

// readsAsAWord reports whether r would be taken for something other than a host, unless
// its name has the final dot. A sandbox may ask for a host that is called get.
func (r Rule) readsAsAWord() bool {
	word := strings.ToUpper(r.host.text)
	alone := r.ports == unstatedPorts && (!isUnusualMethod(word) || slices.Contains(notMethods, word))
	return !r.wildcard && (alone || r.ports == everyPort && word == "TOOL")
}

// CheckRule refuses a rule that can never work or that allows a whole public
// suffix. It warns of one that allows a suffix where anyone can host, or an odd method.
func (g Guard) CheckRule(action Action, rule Rule) (warning string, err error) {
	if rule.tool != "" {
		return checkTool(rule), nil
	}
	if err := checkTunnel(action, rule); err != nil {
		return "", err
	}
	if action == Deny && rule.HasPath() {
		return "", fmt.Errorf("rule %q: a deny has no method or path. Deny %s, or allow only the paths that you want", rule, rule.HostWide())
	}
	if !rule.wildcard || isReservedDomain(rule.host.text) {
		if err := g.CheckHost(rule.host); err != nil {
			return "", reservedRuleError(action, rule, err)
		}
	}
	if action == Allow && rule.wildcard && rule.host != (Host{}) {
		warning, err = checkSuffix(rule)
	}
	if i := slices.IndexFunc(rule.Methods(), isUnknownMethod); i >= 0 && warning == "" && err == nil {
		warning = fmt.Sprintf("%s is no usual method, so check its spelling in %s; a rule with no methods allows them all", rule.Methods()[i], rule)
	}
	return warning, err
}

func checkSuffix(rule Rule) (warning string, err error) {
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
