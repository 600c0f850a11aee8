package certs

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/sni"
)

type hostKey struct{}

// Handshake ends a sandbox's TLS on conn, from which hello has been read. It presents a
// certificate for host, whatever name the ClientHello has.
func (i *Issuer) Handshake(ctx context.Context, conn net.Conn, hello sni.ClientHello, host allowlist.Host) (*tls.Conn, error) {
	ctx = sni.HideFinalDot(context.WithValue(ctx, hostKey{}, host), hello.Raw)
	secure := tls.Server(netconn.Prefixed(conn, hello.Raw), i.config)
	return secure, secure.HandshakeContext(ctx)
}

// serverConfig returns the one configuration of all handshakes. Sharing it lets clients resume
// their TLS sessions.
func (i *Issuer) serverConfig() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{"h2", "http/1.1"},
		GetConfigForClient: sni.RestoreFinalDot,
		GetCertificate: func(info *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return i.certificateFor(info.Context().Value(hostKey{}).(allowlist.Host))
		},
	}
}
