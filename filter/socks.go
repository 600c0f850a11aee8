package filter

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// The numbers of SOCKS5 (RFC 1928) and of its passwords (RFC 1929).
const (
	socksVersion  = 5
	socks4Version = 4 // which has no password
	socks4Refusal = "\x00\x5B\x00\x00\x00\x00\x00\x00"

	socksNoPassword = 0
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

func (c *client) greetBySOCKS(conn net.Conn) (_ *exchange, forOrigin []byte) {
	_ = conn.SetDeadline(time.Now().Add(headTimeout))
	peer := &socksPeer{conn: conn}
	if peer.readByte() != socksVersion {
		sayLast(conn, []byte(socks4Refusal))
		return nil, nil
	}
	session, admitted := peer.identify(c)
	if !admitted {
		sayLast(conn, nil)
		return nil, nil
	}
	g := peer.readGreeting()
	if peer.err != nil {
		return nil, nil
	}
	if session == nil {
		sayLast(conn, sessionEnded().socksReply().bytes())
		return nil, nil
	}
	_ = conn.SetDeadline(time.Time{})
	return newExchange(c, session, g), nil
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

// identify returns the session of the listener, or of the password that the client gives, or nil.
// A session's own listener admits anyone even then, since no password would help.
func (p *socksPeer) identify(c *client) (_ *activeSession, admitted bool) {
	methods := p.readCounted()
	if c.session != nil && slices.Contains(methods, socksNoPassword) {
		p.write(socksVersion, socksNoPassword)
		return c.identify(""), true
	}
	if !slices.Contains(methods, socksByPassword) {
		p.write(socksVersion, socksNoMethod)
		return nil, false
	}
	p.write(socksVersion, socksByPassword)

	version, _, password := p.readByte(), p.readCounted(), p.readCounted()
	session := c.identify(string(password))
	if p.err != nil || version != socksPasswordVersion || session == nil && c.session == nil {
		p.write(socksPasswordVersion, socksPasswordBad)
		return nil, false
	}
	p.write(socksPasswordVersion, socksPasswordGood)
	return session, true
}

func (p *socksPeer) readGreeting() greeting {
	g := greeting{kind: KindTunnel, method: http.MethodConnect, form: socksForm}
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
