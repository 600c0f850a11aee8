package filter

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/certs"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/inject"
)

// These are the defaults of [Limits].
const (
	DefaultMaxConnections = 8192
	DefaultMaxMemory      = 160 << 20
	DefaultTotalMemory    = 512 << 20
	DefaultIdle           = time.Hour
)

// A Protocol is what sandboxes speak to a listener.
type Protocol int

// These are the protocols. The direct ones are for programs that know of no proxy, and take the
// filter's address for the host's.
const (
	Proxy       Protocol = iota // CONNECT, requests with an absolute URL, and SOCKS5
	DirectHTTP                  // as on port 80: the Host header names the target
	DirectHTTPS                 // as on port 443: the TLS ClientHello names the target
)

// Config describes a [Filter]. Sessions, Recorder and CA are required.
type Config struct {
	Sessions Sessions
	Recorder Recorder
	// CA signs the certificates of intercepted hosts. See [NewCA].
	CA tls.Certificate
	// Credentials lists every credential that a session may have. No wildcard rule allows
	// the host of an AI credential, just as none allows an AI provider's host.
	Credentials []*inject.Credential

	// Guard may add reserved ranges. The filter itself adds this machine's
	// addresses and networks, and follows them as they change.
	Guard allowlist.Guard
	// Backends answer the requests for their hosts, and may be on a private network. Such a request is
	// always inspected, and needs a credential or a rule for exactly that host. A credential is sent
	// only to a backend whose URL is https.
	Backends allowlist.Backends

	// DNSServers are asked in order. Empty means the system's resolver.
	DNSServers []netip.AddrPort
	// UpstreamProxy, if set, is an http://, https:// or socks5:// proxy that
	// traffic leaves through. It is given vetted addresses, unless UpstreamByName is set.
	UpstreamProxy *url.URL
	// UpstreamByName has inspected requests go to UpstreamProxy by name. A name that resolves here to
	// any reserved address is still refused, and plain HTTP also needs a name that resolves here.
	// Tunnels still go by vetted address.
	UpstreamByName bool
	// NoProxy lists the targets that bypass UpstreamProxy, written like the items of NO_PROXY.
	// A range also matches the addresses that a name resolves to.
	NoProxy []string
	// RootCAs verify intercepted origins and the upstream proxy. Nil means the system's roots.
	RootCAs *x509.CertPool

	// Lookup, if set, resolves absolute names in place of DNS. The guard vets
	// its answers like any others.
	Lookup func(ctx context.Context, name string) ([]netip.Addr, error)
	// Dial, if set, opens the connection to an address that the guard let
	// through, in place of TCP. It is not used for the upstream proxy.
	Dial func(ctx context.Context, address allowlist.Address) (net.Conn, error)

	// SpoolFolder is where a large model request waits, encrypted, while it is read.
	// Empty means the system's temporary folder.
	SpoolFolder string

	Limits Limits
	// Logger is told why requests were refused or failed. Nil means no log.
	Logger *zap.Logger
}

// Limits bound what sessions can use. A zero field means its default.
type Limits struct {
	// Connections is how many connections a session may have open.
	Connections int
	// Memory is how many bytes a session's open connections and requests may take, by an
	// estimate for each kind. Inspected connections take the most.
	Memory int64
	// TotalMemory is how many bytes the whole process may take. Sessions share about 60% of
	// it fairly: when that is full, the sessions that use most lose connections to make room
	// for one that uses little. The default is at most three quarters of a cgroup's limit.
	TotalMemory int64
	// Idle is how long a connection may carry no byte in either direction.
	Idle time.Duration
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Connections: cmp.Or(l.Connections, DefaultMaxConnections),
		Memory:      cmp.Or(l.Memory, DefaultMaxMemory),
		TotalMemory: cmp.Or(l.TotalMemory, limits.FitCgroup(DefaultTotalMemory)),
		Idle:        cmp.Or(l.Idle, DefaultIdle),
	}
}

// NewCA makes a P-256 certificate authority, valid for ten years, that can sign
// only leaf certificates. Sandboxes must trust it; nothing else should.
func NewCA() (tls.Certificate, error) { return certs.NewCA() }
