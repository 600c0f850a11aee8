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

// UpstreamProxy serves a proxy to the network's addresses, and fails the test if
// it is given a name. The scheme is http, https or socks5. Unless user is nil, it
// wants that user's password. Its URL has none.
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
	n.join(conn, reader, address, "HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 502 Bad Gateway\r\n\r\n")
}

func (n *Net) serveSOCKS(conn halfCloser, user *url.Userinfo) {
	read := func(count int) []byte {
		data := make([]byte, count)
		_, _ = io.ReadFull(conn, data)
		return data
	}
	counted := func() []byte { return read(int(read(1)[0])) }

	read(1)
	switch methods := counted(); {
	case user == nil:
		_, _ = io.WriteString(conn, "\x05\x00")
	case !bytes.Contains(methods, []byte{2}):
		_, _ = io.WriteString(conn, "\x05\xff")
		return
	default:
		_, _ = io.WriteString(conn, "\x05\x02")
		read(1)
		if got := url.UserPassword(string(counted()), string(counted())); got.String() != user.String() {
			_, _ = io.WriteString(conn, "\x01\x01")
			return
		}
		_, _ = io.WriteString(conn, "\x01\x00")
	}

	head := read(4)
	addr, ok := netip.AddrFromSlice(read(map[byte]int{1: net.IPv4len, 4: net.IPv6len}[head[3]]))
	if !ok || head[1] != 1 {
		n.t.Errorf("the upstream proxy got % x, want CONNECT and an address", head)
		return
	}
	const bound = "\x00\x01\x00\x00\x00\x00\x00\x00"
	n.join(conn, conn, netip.AddrPortFrom(addr, binary.BigEndian.Uint16(read(2))), "\x05\x00"+bound, "\x05\x05"+bound)
}

// join dials address, says how that went, and relays both ways.
func (n *Net) join(conn halfCloser, reader io.Reader, address netip.AddrPort, success, failure string) {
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
