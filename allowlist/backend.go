package allowlist

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A Backend is a server, named by the filter's operator, that answers the requests for one name. It is
// the only kind of origin that may be on a private network. Only [ParseBackend] creates one, and
// backends can be compared with ==.
type Backend struct {
	host     Host
	port     portPattern // a number or defaultPorts
	origin   Target
	secure   bool
	basePath string
}

// ParseBackend returns the backend that serves host from rawURL. The host is one exact name, with or
// without a port. The URL is http or https, and may have a port and a path. Its errors never quote
// the URL. Call [Guard.CheckBackend] too, which knows the ranges that have been added.
func ParseBackend(host, rawURL string) (Backend, error) {
	var b Backend
	if err := b.parseHost(host); err != nil {
		return Backend{}, fmt.Errorf("host: %w", err)
	}
	if err := b.parseURL(rawURL); err != nil {
		return Backend{}, fmt.Errorf("url: %w", err)
	}
	return b, nil
}

func (b *Backend) parseHost(s string) error {
	errNotOneName := errors.New("write the one exact name that sandboxes ask for, like npm.corp.example or npm.corp.example:8443")
	if s == "" || strings.ContainsAny(s, "*/@ ") {
		return errNotOneName
	}
	rule, err := parseAuthority(s)
	switch name := rule.host.text; {
	case err != nil:
		return err
	case rule.host.addr.IsValid():
		return fmt.Errorf("%w; an address belongs in url", errNotOneName)
	case isReservedName(name) && !isPrivateName(name), lastLabel(name) == "invalid":
		return fmt.Errorf("%s is reserved, so choose another name", name)
	}
	b.host, b.port = rule.host, rule.port
	return nil
}

func (b *Backend) parseURL(s string) error {
	u, err := url.Parse(s)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Host == "":
		return errors.New("write it like https://nexus.corp.example/repository/npm, with http:// or https://")
	case u.User != nil:
		return errors.New("leave the user and password out, and define a credential for the backend's host instead")
	case strings.ContainsAny(s, "?#"):
		return errors.New("it cannot have a query or a fragment")
	case u.RawPath != "" && u.RawPath != u.EscapedPath():
		return errors.New("percent-encode the special characters in its path")
	case IsAmbiguousPath(u.EscapedPath()), strings.Contains(u.EscapedPath(), "//"):
		return errors.New("its path cannot have a dot segment, an empty segment, a backslash or a NUL")
	}
	b.secure, b.basePath = u.Scheme == "https", strings.TrimSuffix(u.EscapedPath(), "/")
	origin, err := ParseTarget(u.Host, b.defaultPort())
	if err != nil {
		return err
	}
	b.origin = origin
	return Guard{}.checkOrigin(origin.Host)
}

func (b Backend) defaultPort() uint16 {
	if b.secure {
		return httpsPort
	}
	return httpPort
}

// IsValid reports whether b is not the zero Backend.
func (b Backend) IsValid() bool { return b != Backend{} }

// Rule returns the host-wide rule for the name and the ports that b serves.
func (b Backend) Rule() Rule { return Rule{host: b.host, port: b.port} }

// Serves reports whether b answers the requests to target. Without a port, it serves ports 80 and 443.
func (b Backend) Serves(target Target) bool {
	return b.IsValid() && (b.Rule() == RuleFor(target) || b.Rule() == exactRule(target))
}

// Origin returns the host and port of the backend's URL.
func (b Backend) Origin() Target { return b.origin }

// IsTLS reports whether the backend's URL is https.
func (b Backend) IsTLS() bool { return b.secure }

// BasePath returns the escaped path of the backend's URL, without a final slash.
func (b Backend) BasePath() string { return b.basePath }

// Authority returns the Host header for the backend's URL.
func (b Backend) Authority() string {
	if b.origin.Port == b.defaultPort() {
		return b.origin.Host.bracketed()
	}
	return b.origin.String()
}

// URL returns the backend's URL as printable ASCII, without a final slash. It is "" for the zero Backend.
func (b Backend) URL() string {
	switch {
	case !b.IsValid():
		return ""
	case b.secure:
		return "https://" + b.Authority() + b.basePath
	}
	return "http://" + b.Authority() + b.basePath
}

// Backends is a list of backends, of which no two should serve the same target.
type Backends []Backend

// Find returns the backend that serves target.
func (list Backends) Find(target Target) (Backend, bool) {
	for _, b := range list {
		if b.Serves(target) {
			return b, true
		}
	}
	return Backend{}, false
}

// HasHost reports whether a backend serves some port of host. Its other ports are then closed.
func (list Backends) HasHost(host Host) bool {
	return slices.ContainsFunc(list, func(b Backend) bool { return b.host == host })
}

// overlaps reports whether a backend serves one of the targets that rule names.
func (list Backends) overlaps(rule Rule) bool {
	for _, defaultPort := range [...]uint16{httpPort, httpsPort} {
		target, _ := rule.Target(defaultPort)
		if _, served := list.Find(target); served {
			return true
		}
	}
	return false
}

// WithBackends returns a guard whose [Guard.CheckRule] and [Guard.CheckBackend] know of exactly
// these backends. It opens nothing: [Guard.CheckHost] and [Guard.Vet] refuse all that they did before.
func (g Guard) WithBackends(backends ...Backend) Guard {
	g.backends = slices.Clone(backends)
	return g
}

// CheckBackend says whether b can be added to the backends that g knows. It fails if one of those
// serves the same target, or if the URL of b has an address that [Guard.VetBackend] would refuse.
func (g Guard) CheckBackend(b Backend) error {
	switch {
	case !b.IsValid():
		return errors.New("a backend must come from ParseBackend")
	case g.backends.overlaps(b.Rule()):
		return fmt.Errorf("there is a backend for %s already; without a port, a backend serves ports 80 and 443", b.Rule())
	}
	if err := g.checkOrigin(b.origin.Host); err != nil {
		return fmt.Errorf("url: %w", err)
	}
	return nil
}

// checkOrigin refuses a host that no backend's URL may have.
func (g Guard) checkOrigin(host Host) error {
	var err error
	if addr, literal := host.Addr(); literal {
		err = g.checkForBackend(addr)
	} else if !isPrivateName(host.text) {
		err = g.CheckHost(host)
	}
	if err != nil {
		return fmt.Errorf("%w, where no backend can be: run the service on another machine or in a container, at a private or public address", err)
	}
	return nil
}

// VetBackend is like [Guard.Vet], for an address of the origin of b. It also accepts the private
// ranges and those of [Guard.WithLocalNetworks], except for what is reserved there for another reason.
func (g Guard) VetBackend(b Backend, addr netip.Addr) (Address, error) {
	if !b.IsValid() {
		return Address{}, errors.New("a backend must come from ParseBackend")
	}
	if err := g.checkForBackend(addr); err != nil {
		return Address{}, err
	}
	return Address{netip.AddrPortFrom(addr, b.origin.Port)}, nil
}
