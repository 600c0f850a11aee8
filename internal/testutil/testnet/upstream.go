package testnet

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
)

// A halfCloser is a TCP or TLS connection.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// UpstreamProxy starts a proxy that connects to the network's hosts, and returns its URL,
// without credentials. The scheme is http, https or socks5. If user is not nil, the proxy requires
// that name and password. It fails the test if a client asks for a name instead of an IP address.
func (n *Net) UpstreamProxy(scheme string, user *url.Userinfo) *url.URL {
	config := &tls.Config{Certificates: []tls.Certificate{n.CA.Issue("127.0.0.1")}}
	address := Serve(n.t, func(conn *net.TCPConn) {
		switch scheme {
		case "http":
			n.serveConnect(conn, user)
		case "https":
			n.serveConnect(tls.Server(conn, config), user)
		default:
			n.serveSOCKS(conn, user)
		}
	})
	return &url.URL{Scheme: scheme, Host: address.String()}
}

func (n *Net) serveConnect(conn halfCloser, user *url.Userinfo) {
	reader := bufio.NewReader(conn)
	req, err := http.ReadRequest(reader)
	if err != nil {
		return
	}
	address, err := netip.ParseAddrPort(req.RequestURI)
	if req.Method != http.MethodConnect || err != nil {
		n.t.Errorf("the upstream proxy got %s %s, want CONNECT and an address", req.Method, req.RequestURI)
		return
	}
	password, _ := user.Password()
	got := req.Header.Get("Proxy-Authorization")
	if user != nil && got != "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) {
		_, _ = io.WriteString(conn, "HTTP/1.1 407 Not "+got+"\r\n\r\n")
		return
	}
	n.relay(conn, reader, address, "HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 502 Bad Gateway\r\n\r\n")
}

// serveSOCKS handles one SOCKS5 connection (RFC 1928), with the authentication of RFC 1929.
func (n *Net) serveSOCKS(conn halfCloser, user *url.Userinfo) {
	read := func(count int) []byte {
		data := make([]byte, count)
		_, _ = io.ReadFull(conn, data)
		return data
	}
	// readField reads a field that is preceded by its length.
	readField := func() []byte { return read(int(read(1)[0])) }

	read(1) // protocol version
	switch methods := readField(); {
	case user == nil:
		_, _ = io.WriteString(conn, "\x05\x00")
	case !bytes.Contains(methods, []byte{2}):
		_, _ = io.WriteString(conn, "\x05\xff")
		return
	default:
		_, _ = io.WriteString(conn, "\x05\x02")
		read(1) // authentication version
		if got := url.UserPassword(string(readField()), string(readField())); got.String() != user.String() {
			_, _ = io.WriteString(conn, "\x01\x01")
			return
		}
		_, _ = io.WriteString(conn, "\x01\x00")
	}

	const connectCommand = 1
	header := read(4)
	command, addressType := header[1], header[3]
	addressLength := map[byte]int{1: net.IPv4len, 4: net.IPv6len}[addressType]
	addr, ok := netip.AddrFromSlice(read(addressLength))
	if !ok || command != connectCommand {
		n.t.Errorf("the upstream proxy got % x, want CONNECT and an address", header)
		return
	}
	port := binary.BigEndian.Uint16(read(2))
	const bound = "\x00\x01\x00\x00\x00\x00\x00\x00" // the rest of a reply, with the address 0.0.0.0:0
	n.relay(conn, conn, netip.AddrPortFrom(addr, port), "\x05\x00"+bound, "\x05\x05"+bound)
}

// relay dials address and writes the success or failure reply to conn. On success it copies
// data in both directions until both have ended.
func (n *Net) relay(conn halfCloser, reader io.Reader, address netip.AddrPort, success, failure string) {
	origin, err := n.dial(n.t.Context(), address)
	if err != nil {
		_, _ = io.WriteString(conn, failure)
		return
	}
	defer origin.Close()
	_, _ = io.WriteString(conn, success)

	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(origin, reader)
		_ = origin.(halfCloser).CloseWrite()
	}()
	_, _ = io.Copy(conn, origin)
	_ = conn.CloseWrite()
	<-sent
}
