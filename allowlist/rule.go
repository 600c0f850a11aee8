package allowlist

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// An Action is what a rule does to the targets that it covers.
type Action string

// A deny takes precedence over every allow.
const (
	Allow Action = "allow"
	Deny  Action = "deny"
)

// A Rule describes a set of targets that can be allowed or denied. [ParseRule] accepts these forms:
//
//	example.com      that name: ports 80 and 443 as an allow, every port as a deny
//	*.example.com    the names below it at any depth, but not example.com itself
//	example.com:22   that port
//	example.com:*    every port
//	93.184.216.34    that address, when a sandbox asks for it instead of a name
//	*                every name; as a deny, every address too
//
// Those are host-wide rules. An allow may also have methods, a path, or both. Such a rule covers only
// the matching requests, so it covers a connection only if each request on it is decided separately:
//
//	GET,HEAD example.com/docs/*
//
// A final * matches the rest of the path. Any other * matches within one segment, and never matches
// what an origin could take for the end of one, such as %2F. The case of an escape does not matter,
// and "/@scope/" also matches the ways in which npm clients encode it, such as "/@scope%2f":
//
//	POST example.com/acme/*/git-upload-pack
//
// The pseudo-method READ stands for every request that only fetches:
//
//	READ example.com
//
// TUNNEL allows one host, and lets its connections pass without inspection:
//
//	TUNNEL example.com
//
// A tool rule is for a tool that a model's provider runs. No other kind of rule covers a tool:
//
//	tool:web_search
//
// Rules with the same meaning are equal under ==, however they were spelled.
type Rule struct {
	host     Host // zero for "*"
	wildcard bool // true if the rule covers the names below host
	port     portPattern
	request  requestPattern
	tunnel   bool   // if set, request is zero
	tool     string // if set, all other fields are zero
}

// A portPattern is a port number or one of the two constants below.
type portPattern int32

const (
	defaultPorts portPattern = 0 // the rule names no port
	anyPort      portPattern = -1
)

const toolPrefix = "tool:"

// RuleFor returns the host-wide rule that a pending entry offers for target. For ports 80 and 443,
// that rule covers both.
func RuleFor(target Target) Rule {
	if target.Port == httpPort || target.Port == httpsPort {
		return Rule{host: target.Host}
	}
	return exactRule(target)
}

// exactRule returns the host-wide rule for only the host and port of target.
func exactRule(target Target) Rule { return Rule{host: target.Host, port: portPattern(target.Port)} }

// Host returns the host that r names. If r has a wildcard, r covers the names below that host.
func (r Rule) Host() Host { return r.host }

// Target returns the single host and port that r names. If r names no port, it uses defaultPort. It
// returns false if the host or the port is a wildcard, and for a tool rule.
func (r Rule) Target(defaultPort uint16) (target Target, ok bool) {
	if r.wildcard || r.port == anyPort || r.tool != "" {
		return Target{}, false
	}
	return Target{Host: r.host, Port: cmp.Or(uint16(r.port), defaultPort)}, true
}

// Methods returns the methods that r is limited to, or nil if it covers all methods.
func (r Rule) Methods() []string {
	if r.request.methods == "" {
		return nil
	}
	return strings.Split(r.request.methods, ",")
}

// Path returns the path of r, including its stars, or "" if r has none.
func (r Rule) Path() string { return r.request.pathText() }

// Tool returns the name of the provider tool that r is for, or "" if r is not a tool rule.
func (r Rule) Tool() string { return r.tool }

// HasPath reports whether r is limited to certain methods or paths.
func (r Rule) HasPath() bool { return r.request != requestPattern{} }

// HasRead reports whether [Read] is among the methods of r.
func (r Rule) HasRead() bool { return slices.Contains(r.Methods(), Read) }

// CoversAllReads reports whether r is a rule such as "READ example.com", with no path and no other method.
func (r Rule) CoversAllReads() bool { return r.request == allReads }

// IsTunnel reports whether r is a TUNNEL rule.
func (r Rule) IsTunnel() bool { return r.tunnel }

// CoversRequest reports whether the methods and path of r match a request, without looking at the
// host. The path must be as it is sent, without the query. [Read] matches nothing here, because a
// method and a path do not show that a request only fetches.
func (r Rule) CoversRequest(method, path string) bool {
	if !r.HasPath() {
		return true
	}
	return methodsMatch(r.request.methods, method, false) && r.request.matchesPath(newRequestPath(path)) && !isAmbiguousRequest(method, path)
}

// CoversRead is like [Rule.CoversRequest], for a request that is known to only fetch. [Read] matches it.
func (r Rule) CoversRead(method, path string) bool {
	if r.HasRead() {
		r.request.methods = ""
	}
	return r.CoversRequest(method, path)
}

// HostWide returns r without its methods, its path and TUNNEL.
func (r Rule) HostWide() Rule {
	r.request, r.tunnel = requestPattern{}, false
	return r
}

// Reads returns the rule that covers only the reads on the hosts, ports and path of r. It returns a
// tool rule unchanged.
func (r Rule) Reads() Rule {
	switch {
	case r.tool != "":
	case r.HasPath():
		r.request.methods = Read
	default:
		r.request, r.tunnel = allReads, false
	}
	return r
}

// Tunnel returns the TUNNEL rule for the host and ports of r. It returns a tool rule unchanged.
func (r Rule) Tunnel() Rule {
	if r.tool == "" {
		r.request, r.tunnel = requestPattern{}, true
	}
	return r
}

// At returns r with its host and port replaced by those of [RuleFor] for target. It keeps the methods,
// the path and TUNNEL, and returns a tool rule unchanged.
func (r Rule) At(target Target) Rule {
	if r.tool != "" {
		return r
	}
	rule := RuleFor(target)
	rule.request, rule.tunnel = r.request, r.tunnel
	return rule
}

// String returns the canonical spelling of r, which [ParseRule] accepts. The text is printable ASCII
// without quotes. It is empty for the zero Rule.
func (r Rule) String() string {
	switch {
	case r.tool != "":
		return toolPrefix + r.tool
	case r.tunnel:
		return tunnelKeyword + " " + r.authority()
	case r.CoversAllReads():
		return Read + " " + r.authority()
	case r.request.methods != "":
		return r.request.methods + " " + r.authority() + r.Path()
	}
	return r.authority() + r.Path()
}

func (r Rule) authority() string {
	host := r.host.bracketed()
	if r.wildcard {
		host = strings.TrimSuffix("*."+host, ".")
	}
	if r.hostLooksLikeKeyword() {
		host += "."
	}
	switch r.port {
	case defaultPorts:
		return host
	case anyPort:
		return host + ":*"
	}
	return host + ":" + strconv.Itoa(int(r.port))
}

// hostLooksLikeKeyword reports whether the parser would take the host of r for a keyword unless the
// name has a final dot. A sandbox may ask for a host that is called "get".
func (r Rule) hostLooksLikeKeyword() bool {
	word := strings.ToUpper(r.host.text)
	switch {
	case r.wildcard:
		return false
	case r.port == defaultPorts:
		return isCommonMethod(word) || isActionWord(word)
	}
	return r.port == anyPort && word == "TOOL"
}
