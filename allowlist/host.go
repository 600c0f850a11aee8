package allowlist

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// These are the limits of RFC 1035, section 2.3.4, for a name that is written as text.
const (
	maxNameLength  = 253
	maxLabelLength = 63
)

// A Host is a name or an IP address in canonical form. All spellings of one host give equal values,
// so hosts can be compared with == and used as map keys. Its text is always safe to print and to put
// in a command. Only [ParseHost] and the parsers built on it create a Host.
type Host struct {
	text string
	addr netip.Addr // invalid for a name
}

// ParseHost parses a host as it appears on the wire: an ASCII name, an IPv4
// address in any spelling that inet_aton accepts, or an IPv6 address with or
// without brackets. Its errors never quote the input.
func ParseHost(s string) (Host, error) {
	if rest, ok := strings.CutPrefix(s, "["); ok {
		inner, closed := strings.CutSuffix(rest, "]")
		if !closed {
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
	// This must follow checkName, because ToLower turns the Kelvin sign into an ASCII k.
	name = strings.ToLower(name)
	if isNumericLabel(lastLabel(name)) {
		return parseIPv4(name)
	}
	return Host{text: name}, nil
}

// String returns the name in lower case with no trailing dot, or the address
// with no brackets.
func (h Host) String() string { return h.text }

// Addr returns the IP address, and whether the host is an address rather than a name.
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
	case name[0] == '-': // A command would take such a name for an option.
		return errors.New("the host starts with a hyphen")
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength {
			return fmt.Errorf("each part of a host must have 1 to %d characters", maxLabelLength)
		}
		if strings.ContainsFunc(label, isInvalidNameRune) {
			return errors.New("a host may hold only ASCII letters, digits, hyphens, underscores and dots")
		}
	}
	return nil
}

func isInvalidNameRune(r rune) bool {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return false
	}
	return r != '-' && r != '_'
}

func lastLabel(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// isNumericLabel reports whether a resolver could read a label as part of an IPv4 address. As in the
// WHATWG URL standard, a host that ends in such a label is either an address or invalid.
func isNumericLabel(label string) bool {
	if hex, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.TrimLeft(hex, "0123456789abcdef") == ""
	}
	return strings.TrimLeft(label, "0123456789") == ""
}

// parseIPv4 reads one to four decimal, octal or hexadecimal numbers, as inet_aton does. The last
// number fills all remaining bytes.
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
			octets[j] = byte(n)
			n >>= 8
		}
	}
	return hostFromAddr(netip.AddrFrom4(octets)), nil
}

// parseCNumber parses an integer as C writes it. Unlike base 0 of strconv, it accepts a bare "0x"
// and refuses underscores.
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
	// A zone selects one of this machine's interfaces. It can be dropped from a reserved address,
	// because the guard refuses that address anyway.
	withoutZone := addr.WithZone("")
	if withoutZone != addr && (Guard{}).check(withoutZone) == nil {
		return Host{}, errors.New("a public address cannot have a zone")
	}
	return hostFromAddr(withoutZone), nil
}

func hostFromAddr(addr netip.Addr) Host { return Host{text: addr.String(), addr: addr} }
