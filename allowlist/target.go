package allowlist

import (
	"errors"
	"strconv"
	"strings"
)

// An allow rule without a port covers these two ports.
const (
	httpPort  = 80
	httpsPort = 443
)

// A Target is the host and port that a sandbox asked for.
type Target struct {
	Host Host
	Port uint16
}

// ParseTarget parses host:port. If the port is missing, it uses defaultPort, or fails if that is
// zero. Its errors never quote the input.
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
		port, err = parsePort(portText)
		if err != nil {
			return Target{}, err
		}
	}
	if port == 0 {
		return Target{}, errors.New("the port is missing")
	}
	return Target{Host: host, Port: port}, nil
}

// String returns host:port, with an IPv6 address in brackets.
func (t Target) String() string {
	return t.Host.bracketed() + ":" + strconv.Itoa(int(t.Port))
}

// cutPort splits s at the last colon that is outside brackets.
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
