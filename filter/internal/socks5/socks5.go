// Package socks5 reads the server's side of a SOCKS5 handshake (RFC 1928), with passwords
// (RFC 1929). It decides nothing: the caller checks the request and writes the [Reply].
package socks5

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

const (
	version  = 5
	version4 = 4
	// version4Refusal is the answer to SOCKS4, which has no passwords.
	version4Refusal = "\x00\x5B\x00\x00\x00\x00\x00\x00"

	methodNone         = 0
	methodPassword     = 2
	methodUnacceptable = 0xFF

	passwordVersion  = 1
	passwordAccepted = 0
	passwordRejected = 1

	commandConnect = 1

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4
)

// A Reply is the server's answer to a request.
type Reply byte

// These are the replies that the proxy uses.
const (
	Succeeded           Reply = 0
	GeneralFailure      Reply = 1
	NotAllowed          Reply = 2
	HostUnreachable     Reply = 4
	ConnectionRefused   Reply = 5
	CommandNotSupported Reply = 7
	AddressNotSupported Reply = 8
)

// Bytes returns the reply on the wire. It names no bound address, which would be this machine's.
func (r Reply) Bytes() []byte { return []byte{version, byte(r), 0, addressIPv4, 0, 0, 0, 0, 0, 0} }

// ErrRejected means that the client could not authenticate, and has been told so.
var ErrRejected = errors.New("the SOCKS client was rejected")

// An UnsupportedError is a request that was read but cannot be served.
type UnsupportedError struct {
	Reply   Reply // the answer that it should get
	problem string
}

func (e *UnsupportedError) Error() string { return e.problem }

// StartsWith reports whether a connection that starts with that byte speaks some version of SOCKS.
func StartsWith(first byte) bool { return first == version || first == version4 }

// A Request is what a client asks for.
type Request struct {
	Password  string // empty if the client gave none
	Authority string // host:port, exactly as the client spelled it
}

// ReadRequest performs the handshake up to the server's reply, and reads no byte beyond it.
// If accepts is nil, a client needs no password, and any password will do. With an
// [*UnsupportedError], the result has as much of the request as could be read.
func ReadRequest(conn io.ReadWriter, accepts func(password string) bool) (Request, error) {
	c := &client{conn: conn}
	if c.readByte() != version {
		c.write([]byte(version4Refusal)...)
		return Request{}, ErrRejected
	}
	password, ok := c.authenticate(accepts)
	if !ok {
		return Request{}, ErrRejected
	}
	authority, err := c.readCommand()
	if c.err != nil {
		return Request{}, c.err
	}
	return Request{Password: password, Authority: authority}, err
}

// A client keeps its first I/O error. After that, reads give zeros and writes do nothing.
type client struct {
	conn io.ReadWriter
	err  error
}

func (c *client) authenticate(accepts func(password string) bool) (password string, ok bool) {
	methods := c.readString()
	if accepts == nil && slices.Contains(methods, methodNone) {
		c.write(version, methodNone)
		return "", true
	}
	if !slices.Contains(methods, methodPassword) {
		c.write(version, methodUnacceptable)
		return "", false
	}
	c.write(version, methodPassword)

	subversion := c.readByte()
	c.readString() // The user name is ignored.
	password = string(c.readString())
	if c.err != nil || subversion != passwordVersion || accepts != nil && !accepts(password) {
		c.write(passwordVersion, passwordRejected)
		return "", false
	}
	c.write(passwordVersion, passwordAccepted)
	return password, true
}

func (c *client) readCommand() (authority string, err error) {
	header := c.read(4)
	requestVersion, command, addressType := header[0], header[1], header[3]

	var host string
	switch addressType {
	case addressIPv4:
		host = netip.AddrFrom4([4]byte(c.read(net.IPv4len))).String()
	case addressIPv6:
		host = netip.AddrFrom16([16]byte(c.read(net.IPv6len))).String()
	case addressName:
		host = string(c.readString())
	default:
		return "", &UnsupportedError{AddressNotSupported, "its kind of address is unknown"}
	}
	port := binary.BigEndian.Uint16(c.read(2))
	authority = net.JoinHostPort(host, strconv.Itoa(int(port)))
	if requestVersion != version || command != commandConnect {
		return authority, &UnsupportedError{CommandNotSupported, "of SOCKS5, only CONNECT is supported"}
	}
	return authority, nil
}

func (c *client) read(n int) []byte {
	data := make([]byte, n)
	if c.err == nil {
		_, c.err = io.ReadFull(c.conn, data)
	}
	return data
}

func (c *client) readByte() byte { return c.read(1)[0] }

// readString reads a length byte, and then that many bytes.
func (c *client) readString() []byte { return c.read(int(c.readByte())) }

func (c *client) write(data ...byte) {
	if c.err == nil {
		_, c.err = c.conn.Write(data)
	}
}
