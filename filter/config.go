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
	"github.com/sandstile/sandstile/inject"
)

// The defaults of [Limits].
const (
	DefaultMaxConnections = 8192
	DefaultMaxMemory      = 160 << 20
	DefaultTotalMemory    = 512 << 20
	DefaultIdle           = time.Hour
)

// The limits of a request's head and of a TLS hello.
const (
	maxHeadSize = 64 << 10
	headTimeout = 10 * time.Second
)

const (
	httpPort  = 80
	httpsPort = 443
)

// Config describes a [Filter]. Sessions, Recorder and CA are required.
type Config struct {
	Sessions Sessions
	Recorder Recorder
	// CA signs the certificates of intercepted hosts. See [NewCA].
	CA tls.Certificate
	// Credentials are all that any session may hold. Like an AI host, the host
	// of one is allowed by no wildcard.
	Credentials []*inject.Credential

	// Guard may add reserved ranges. The filter itself adds this machine's
	// addresses and networks, as they are from moment to moment.
	Guard allowlist.Guard

	// DNSServers are asked in order. Empty means the system's resolver.
	DNSServers []netip.AddrPort
	// UpstreamProxy, if set, is an http://, https:// or socks5:// proxy that
	// traffic leaves through. It is given vetted addresses, never names.
	UpstreamProxy *url.URL
	// NoProxy is what does not go through it, written like the items of NO_PROXY.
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
	// Logger is told why requests were not carried. Nil means no log.
	Logger *zap.Logger
}

// Limits bound what sessions can use. A zero field means its default.
type Limits struct {
	// Connections is how many a session may have open.
	Connections int
	// Memory is how many bytes its open connections and requests may take, by an
	// estimate for each kind. Those that are parsed take the most.
	Memory int64
	// TotalMemory is how many bytes the whole process may take. Sessions share about 60% of
	// it fairly: when that is full, connections of those that have most are cut to make room
	// for one that has little. The default is at most three quarters of a cgroup's limit.
	TotalMemory int64
	// Idle is how long a connection may carry no byte in either direction.
	Idle time.Duration
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Connections: cmp.Or(l.Connections, DefaultMaxConnections),
		Memory:      cmp.Or(l.Memory, DefaultMaxMemory),
		TotalMemory: cmp.Or(l.TotalMemory, defaultTotalMemory()),
		Idle:        cmp.Or(l.Idle, DefaultIdle),
	}
}

// NewCA makes a P-256 certificate authority, good for ten years, that can sign
// only leaves. Sandboxes must trust it; nothing else should.
func NewCA() (tls.Certificate, error) { return certs.NewCA() }
