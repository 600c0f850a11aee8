package allowlist

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// The lengths of RFC 1035, section 2.3.4, for a name written as text.
const (
	maxNameLength  = 253
	maxLabelLength = 63
)

// The ports that a rule without a port allows.
const (
	httpPort  = 80
	httpsPort = 443
)

// A Host is a name or an address in canonical form: every spelling of one host
// gives an equal Host. Its text is always safe to print and to put in a
// command.
type Host struct {
	text string
	addr netip.Addr // valid for an address literal
}

// ParseHost parses a host as it appears on the wire: an ASCII name, an IPv4
// address in any spelling that inet_aton accepts, or an IPv6 address with or
// without brackets. Its errors never repeat the input.
func ParseHost(s string) (Host, error) {
	if inner, ok := strings.CutPrefix(s, "["); ok {
		if inner, ok = strings.CutSuffix(inner, "]"); !ok {
			return Host{}, errors.New("a bracket is not closed")
		}
		return parseIPv6(inner)
	}
	if strings.Contains(s, ":") {
		return parseIPv6(s)
	}

	name := strings.TrimSuffix(s, ".")
	if err := checkName(name); err != nil {
		return Host{}, err
	}
	// Only after checkName: ToLower turns the Kelvin sign into an ASCII k.
	name = strings.ToLower(name)
	if isNumber(name[strings.LastIndexByte(name, '.')+1:]) {
		return parseIPv4(name)
	}
	return Host{text: name}, nil
}

// String returns the name in lower case with no trailing dot, or the address
// with no brackets.
func (h Host) String() string { return h.text }

// Addr returns the address if the host is an address literal.
func (h Host) Addr() (netip.Addr, bool) { return h.addr, h.addr.IsValid() }

// bracketed returns the host as it is written before a port.
func (h Host) bracketed() string {
	if h.addr.Is6() {
		return "[" + h.text + "]"
	}
	return h.text
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("the host is empty")
	case len(name) > maxNameLength:
		return fmt.Errorf("the host is longer than %d characters", maxNameLength)
	case name[0] == '-': // it would read as an option in a command
		return errors.New("the host starts with a hyphen")
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength {
			return fmt.Errorf("each part of a host must have 1 to %d characters", maxLabelLength)
		}
		if strings.ContainsFunc(label, notNameRune) {
			return errors.New("a host may hold only ASCII letters, digits, hyphens, underscores and dots")
		}
	}
	return nil
}

func notNameRune(r rune) bool {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return false
	}
	return r != '-' && r != '_'
}

// isNumber reports whether a resolver could read a last label as part of an
// address. Such a host is an address or nothing, as in the WHATWG URL standard.
func isNumber(label string) bool {
	if hex, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.TrimLeft(hex, "0123456789abcdef") == ""
	}
	return strings.TrimLeft(label, "0123456789") == ""
}

// parseIPv4 reads one to four decimal, octal or hexadecimal numbers, of which
// the last fills the remaining bytes.
func parseIPv4(s string) (Host, error) {
	errInvalid := errors.New("the host ends in a number but is no IPv4 address")
	parts := strings.Split(s, ".")
	if len(parts) > net.IPv4len {
		return Host{}, errInvalid
	}
	var octets [net.IPv4len]byte
	for i, part := range parts {
		width := 1
		if i == len(parts)-1 {
			width = net.IPv4len - i
		}
		n, err := parseCNumber(part, 8*width)
		if err != nil {
			return Host{}, errInvalid
		}
		for j := i + width - 1; j >= i; j-- {
			octets[j], n = byte(n), n>>8
		}
	}
	return literal(netip.AddrFrom4(octets)), nil
}

func parseCNumber(s string, bits int) (uint64, error) {
	if hex, ok := strings.CutPrefix(s, "0x"); ok {
		return strconv.ParseUint("0"+hex, 16, bits)
	}
	if strings.HasPrefix(s, "0") {
		return strconv.ParseUint(s, 8, bits)
	}
	return strconv.ParseUint(s, 10, bits)
}

func parseIPv6(s string) (Host, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil || !addr.Is6() {
		return Host{}, errors.New("the host has brackets or colons but is no IPv6 address")
	}
	// A zone picks one of this machine's links. On a reserved address it can be
	// dropped, since the guard refuses what is left.
	bare := addr.WithZone("")
	if bare != addr && (Guard{}).check(bare) == nil {
		return Host{}, errors.New("a public address cannot have a zone")
	}
	return literal(bare), nil
}

func literal(addr netip.Addr) Host { return Host{text: addr.String(), addr: addr} }

// A Target is the host and port that a sandbox asked for.
type Target struct {
	Host Host
	Port uint16
}

// ParseTarget parses host:port. Without a port it uses defaultPort, or fails if
// that is zero. Its errors never repeat the input.
func ParseTarget(authority string, defaultPort uint16) (Target, error) {
	hostText, portText, hasPort := cutPort(authority)
	if strings.Contains(hostText, ":") && !strings.HasPrefix(hostText, "[") {
		return Target{}, errors.New("an IPv6 address needs brackets")
	}
	host, err := ParseHost(hostText)
	if err != nil {
		return Target{}, err
	}
	port := defaultPort
	if hasPort {
		if port, err = parsePort(portText); err != nil {
			return Target{}, err
		}
	}
	if port == 0 {
		return Target{}, errors.New("the port is missing")
	}
	return Target{Host: host, Port: port}, nil
}

// String returns host:port.
func (t Target) String() string {
	return t.Host.bracketed() + ":" + strconv.Itoa(int(t.Port))
}

// cutPort splits at the last colon that is outside brackets.
func cutPort(s string) (host, port string, found bool) {
	colon := strings.LastIndexByte(s, ':')
	if colon < 0 || colon < strings.LastIndexByte(s, ']') {
		return s, "", false
	}
	return s[:colon], s[colon+1:], true
}

func parsePort(s string) (uint16, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port must be a number from 1 to 65535")
	}
	return uint16(port), nil
}
