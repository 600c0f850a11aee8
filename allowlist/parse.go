package allowlist

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

var (
	// secretsInURL matches the parts of a pasted URL that an error must not quote: the user and
	// password, and the query.
	secretsInURL  = regexp.MustCompile(`(^|//| )[^/ ]*@|\?.*`)
	validToolName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)
)

// idnaProfile converts an international name to the ASCII form that is on the wire. Its own check for
// valid ASCII characters is off, because ParseHost checks the result.
var idnaProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false))

// ParseRule parses a rule in one of the forms that [Rule] lists, or a pasted http or https URL. It
// converts an international name to Punycode. It checks only the syntax, so call [Guard.CheckRule]
// before you add the rule.
func ParseRule(s string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(s))
	if err != nil {
		return Rule{}, fmt.Errorf("rule %+.300q: %w", secretsInURL.ReplaceAllString(s, "$1..."), err)
	}
	return rule, nil
}

func parseRule(s string) (Rule, error) {
	if name, ok := cutToolPrefix(s); ok {
		if !validToolName.MatchString(name) {
			return Rule{}, errors.New("name one tool, with letters, digits and underscores, like tool:web_search")
		}
		return Rule{tool: name}, nil
	}
	if isCommonMethod(strings.ToUpper(s)) || isPseudoMethod(s) {
		return Rule{}, errors.New(`a method needs a host after it; between YAML's brackets, quote a rule with a comma, like "GET,HEAD example.com/*"`)
	}
	if isActionWord(strings.ToUpper(s)) {
		return Rule{}, errors.New("that is no host; in a file of rules, write deny before each rule that it is for")
	}

	lastSpace := strings.LastIndexAny(s, " \t")
	methods, err := parseMethods(s[:lastSpace+1])
	if err != nil {
		return Rule{}, err
	}
	authority, path, err := splitURL(s[lastSpace+1:])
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

	// A browser shows a bare host as a URL with a final slash, so that slash does not count as a path.
	switch {
	case methods == "" && (path == "" || path == "/"):
		return rule, nil
	case methods == tunnelKeyword && (path == "" || path == "/"):
		return rule.Tunnel(), nil
	case path == "", methods == Read && path == "/" && strings.Contains(s, "://"):
		path = "/*"
	}
	rule.request, err = parsePathPattern(path)
	rule.request.methods = methods
	return rule, err
}

// cutToolPrefix returns the name in a tool rule. In "tool:22", the word tool is a host with a port.
func cutToolPrefix(s string) (name string, ok bool) {
	name, ok = strings.CutPrefix(strings.ToLower(s), toolPrefix)
	startsWithDigit := name != "" && '0' <= name[0] && name[0] <= '9'
	return strings.TrimSpace(name), ok && !startsWithDigit
}

// parseMethods returns the methods in upper case, sorted, and joined by commas. An uncommon method
// must be typed in upper case, because an unknown word in lower case is more likely a mistake.
func parseMethods(text string) (string, error) {
	methods := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	for i, typed := range methods {
		methods[i] = strings.ToUpper(typed)
		if !isValidMethod(typed) && isUnknownMethod(methods[i]) {
			return "", errors.New(`write one host, with methods before it if needed, like "GET,HEAD example.com/docs/*"`)
		}
	}
	slices.Sort(methods)
	return strings.Join(slices.Compact(methods), ","), nil
}

// splitURL returns the authority of s, and a path that is empty or starts with a slash. It drops the
// scheme, because every rule covers both http and https.
func splitURL(s string) (authority, path string, err error) {
	if scheme, rest, ok := strings.Cut(s, "://"); ok && !strings.Contains(scheme, "/") {
		if !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
			return "", "", errors.New("for another scheme than http and https, write the host and its port, like example.com:22")
		}
		s = rest
	}
	end := strings.IndexAny(s+"/", "/?#")
	authority, path = s[:end], s[end:]
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		if strings.HasPrefix(authority, "git@") && strings.Contains(authority[at:], ":") {
			return "", "", errors.New("for git over ssh, write the host and its port, like example.com:22")
		}
		return "", "", errors.New("leave the user and password out")
	}
	if path != "" && path[0] != '/' {
		path = "/" + path
	}
	return authority, path, nil
}

// parseAuthority returns the host-wide rule for a host pattern with an optional port pattern.
func parseAuthority(s string) (Rule, error) {
	if _, err := netip.ParseAddr(s); err == nil { // An IPv6 address without a port needs no brackets.
		host, err := ParseHost(s)
		return Rule{host: host}, err
	}

	hostPattern, portText, hasPort := cutPort(s)
	port, err := parsePortPattern(portText, hasPort)
	if err != nil {
		return Rule{}, err
	}
	if hostPattern == "*" {
		return Rule{wildcard: true, port: port}, nil
	}
	name, wildcard := strings.CutPrefix(hostPattern, "*.")
	host, err := parseRuleHost(name)
	if err != nil {
		return Rule{}, err
	}
	if wildcard && host.addr.IsValid() {
		return Rule{}, errors.New("a wildcard goes before a name, not an address")
	}
	return Rule{host: host, wildcard: wildcard, port: port}, nil
}

func parsePortPattern(s string, hasPort bool) (portPattern, error) {
	switch {
	case !hasPort:
		return defaultPorts, nil
	case s == "*":
		return anyPort, nil
	}
	port, err := parsePort(s)
	return portPattern(port), err
}

// parseRuleHost parses a host that a person has typed. Unlike [ParseHost], it accepts international
// names, and refuses the unusual spellings of an IPv4 address.
func parseRuleHost(s string) (Host, error) {
	if name := strings.TrimLeft(s, "*."); name != s {
		if host, err := parseRuleHost(name); err == nil {
			return Host{}, fmt.Errorf("write *.%[1]s, %[1]s or both as the host. A wildcard covers only the names below a host, so Squid's leading dot needs both rules", host)
		}
	}
	if strings.Contains(s, "*") {
		return Host{}, errors.New("a * may stand only for the start of a name, as in *.example.com")
	}
	if strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }) {
		if strings.ContainsFunc(s, isTypographic) {
			return Host{}, errors.New("it holds typographic punctuation: use straight quotes and plain hyphens")
		}
		ascii, err := idnaProfile.ToASCII(s)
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

// isTypographic reports whether r is a curly quote, a dash or a symbol such as word processors insert.
// IDNA would encode it, and the rule would silently be for another host.
func isTypographic(r rune) bool {
	return r > unicode.MaxASCII && (unicode.In(r, unicode.Quotation_Mark, unicode.Dash) || unicode.IsSymbol(r) || r == '…')
}
