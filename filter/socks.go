package filter

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

// The numbers of SOCKS5 (RFC 1928) and of its passwords (RFC 1929).
const (
	socksVersion  = 5
	socks4Version = 4 // which has no password
	socks4Refusal = "\x00\x5B\x00\x00\x00\x00\x00\x00"

	socksByPassword = 2
	socksNoMethod   = 0xFF

	socksPasswordVersion = 1
	socksPasswordGood    = 0
	socksPasswordBad     = 1

	socksConnect = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4
)

// A socksReply is all that SOCKS5 can say about a request.
type socksReply byte

const (
	socksSucceeded   socksReply = 0
	socksFailure     socksReply = 1
	socksNotAllowed  socksReply = 2
	socksUnreachable socksReply = 4
	socksRefused     socksReply = 5
	socksBadCommand  socksReply = 7
	socksBadAddress  socksReply = 8
)

// A sniffer lets the HTTP server read a new connection, unless its first byte is
// that of SOCKS5. The server then finds it empty, and cannot close it.
type sniffer struct {
	net.Conn
	sniffed bool
	taken   atomic.Bool
}

func (s *sniffer) NetConn() net.Conn { return s.Conn }

func (s *sniffer) Read(p []byte) (int, error) {
	if s.taken.Load() {
		return 0, io.EOF
	}
	n, err := s.Conn.Read(p)
	if s.sniffed || n == 0 {
		return n, err
	}
	if s.sniffed = true; p[0] != socksVersion && p[0] != socks4Version {
		return n, err
	}
	if p[0] == socks4Version {
		sayLast(s.Conn, []byte(socks4Refusal))
		return 0, io.EOF
	}
	s.taken.Store(true)
	c, conn := clientOf(s), relay.Prefixed(s.Conn, bytes.Clone(p[:n]))
	c.filter.spawn(func() { c.serveSOCKS(conn) })
	return 0, io.EOF
}

func (s *sniffer) Close() error {
	if s.taken.Load() {
		return nil
	}
	return s.Conn.Close()
}

// serveSOCKS reads the greeting, and from there goes the way of any CONNECT.
func (c *client) serveSOCKS(conn net.Conn) {
	var x *exchange
	defer func() {
		if x == nil || !x.detached {
			_ = conn.Close()
		}
		if x != nil && !x.detached {
			x.finish(errUnfinished) // does nothing unless a panic came between
		}
	}()

	_ = conn.SetDeadline(time.Now().Add(headTimeout))
	peer := &socksPeer{conn: conn}
	session := peer.identify(c.filter)
	if session == nil {
		sayLast(conn, nil)
		return
	}
	g := peer.readGreeting()
	if peer.err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})

	x = newExchange(c, session, g)
	ctx, stopWatching := watchForLeaving(c.filter.running, conn)
	carry := x.serveConnect(ctx)
	x.detach(stopWatching(), carry)
}

// A socksPeer reads no byte ahead, and nothing more after its first error.
type socksPeer struct {
	conn net.Conn
	err  error
}

func (p *socksPeer) read(n int) []byte {
	data := make([]byte, n)
	if p.err == nil {
		_, p.err = io.ReadFull(p.conn, data)
	}
	return data
}

func (p *socksPeer) readByte() byte { return p.read(1)[0] }

func (p *socksPeer) readCounted() []byte { return p.read(int(p.readByte())) }

func (p *socksPeer) write(data ...byte) {
	if p.err == nil {
		_, p.err = p.conn.Write(data)
	}
}

// identify returns the session whose password the client gives, or nil.
func (p *socksPeer) identify(f *Filter) *activeSession {
	p.readByte()
	if !bytes.Contains(p.readCounted(), []byte{socksByPassword}) {
		p.write(socksVersion, socksNoMethod)
		return nil
	}
	p.write(socksVersion, socksByPassword)

	version, _, password := p.readByte(), p.readCounted(), p.readCounted()
	session := f.identifyByPassword(string(password))
	if p.err != nil || version != socksPasswordVersion || session == nil {
		p.write(socksPasswordVersion, socksPasswordBad)
		return nil
	}
	p.write(socksPasswordVersion, socksPasswordGood)
	return session
}

func (p *socksPeer) readGreeting() greeting {
	g := greeting{kind: KindTunnel, method: http.MethodConnect, socks: true}
	flaw := func(reply socksReply, problem string) {
		g.problem = malformed(errors.New(problem))
		g.problem.socks = reply
	}
	version, command, _, form := p.readByte(), p.readByte(), p.readByte(), p.readByte()

	var host string
	switch form {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(p.read(net.IPv4len))).String()
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(p.read(net.IPv6len))).String()
	case socksName:
		host = string(p.readCounted())
	default:
		flaw(socksBadAddress, "its kind of address is unknown")
		return g
	}
	g.authority = net.JoinHostPort(host, strconv.Itoa(int(binary.BigEndian.Uint16(p.read(2)))))
	if version != socksVersion || command != socksConnect {
		flaw(socksBadCommand, "of SOCKS5, only CONNECT is supported")
	}
	return g
}

// bytes names no bound address, which would be this machine's.
func (r socksReply) bytes() []byte {
	return []byte{socksVersion, byte(r), 0, socksIPv4, 0, 0, 0, 0, 0, 0}
}

func (r *refusal) socksReply() socksReply {
	switch {
	case r.socks != socksSucceeded:
		return r.socks
	case r.status == http.StatusForbidden:
		return socksNotAllowed
	case r.reason == DNSError, r.status == http.StatusGatewayTimeout:
		return socksUnreachable
	case r.reason == ConnectError:
		return socksRefused
	}
	return socksFailure
}

// watchForLeaving returns a context that ends if conn's peer hangs up, as the HTTP
// server's would. stop returns conn as if nothing had been read from it.
func watchForLeaving(parent context.Context, conn net.Conn) (ctx context.Context, stop func() net.Conn) {
	ctx, cancel := context.WithCancel(parent)
	early := make(chan []byte, 1)
	go func() {
		first := make([]byte, 1)
		n, err := conn.Read(first)
		if err != nil && !isTimeout(err) {
			cancel()
		}
		early <- first[:n]
	}()
	return ctx, func() net.Conn {
		defer cancel()
		_ = conn.SetReadDeadline(time.Now())
		defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
		return relay.Prefixed(conn, <-early)
	}
}
