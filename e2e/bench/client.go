//go:build e2e && linux

package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"time"
)

// A client plays one sandbox. Its requests are built in advance, so that they cost little CPU.
type client struct {
	trial           *trial
	proxy           *url.URL // nil for no proxy
	token           string   // the stand-in or key for apiHost
	roots           *x509.CertPool
	connectRequests map[host][]byte
	plainRequest    []byte
}

func newClient(t *trial, proxy *url.URL, token string, rootPEM []byte) *client {
	c := &client{trial: t, proxy: proxy, token: token, roots: x509.NewCertPool(), connectRequests: map[host][]byte{}}
	c.roots.AppendCertsFromPEM(rootPEM)
	var authHeader string
	target := itemPath
	if proxy != nil {
		target = "http://" + plainHost.name + itemPath
		if secret, ok := proxy.User.Password(); ok {
			authHeader = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+secret)) + "\r\n"
		}
	}
	c.plainRequest = formatRequest("GET", target, plainHost.name, authHeader)
	for _, h := range []host{tunnelHost, bulkHost, apiHost} {
		c.connectRequests[h] = formatRequest("CONNECT", h.name+":443", h.name+":443", authHeader)
	}
	return c
}

func formatRequest(method, target, host, headers string) []byte {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: bench\r\n%s\r\n", method, target, host, headers)
}

func (c *client) apiRequest(path string) []byte {
	return formatRequest("GET", path, apiHost.name, "Accept: */*\r\nAuthorization: Bearer "+c.token+"\r\n")
}

// dial connects to the proxy, or to the host itself if there is no proxy.
func (c *client) dial(ctx context.Context, h host) (*rawConn, error) {
	address := h.address
	if c.proxy != nil {
		address = proxyAddrPort
	}
	conn, err := (&net.Dialer{KeepAlive: -1}).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	if err != nil {
		return nil, err
	}
	return newRawConn(conn), conn.SetDeadline(time.Now().Add(2*c.trial.duration + 2*timeout))
}

// connect returns a connection that leads to the host, through a CONNECT request if there is a proxy.
func (c *client) connect(ctx context.Context, h host) (*rawConn, error) {
	conn, err := c.dial(ctx, h)
	if err != nil || c.proxy == nil {
		return conn, err
	}
	err = conn.send(c.connectRequests[h])
	if err == nil {
		_, err = conn.readOK()
	}
	return closeOnError(conn, err)
}

// openTunnel returns a tunnel through which a ClientHello and its answer have passed.
func (c *client) openTunnel(ctx context.Context, h host) (*rawConn, error) {
	conn, err := c.connect(ctx, h)
	if err != nil {
		return nil, err
	}
	c.trial.requests.Add(1)
	return closeOnError(conn, conn.exchange(c.trial.origins.clientHellos[h], helloAnswer))
}

func (c *client) openAndCloseTunnel(ctx context.Context) error {
	conn, err := c.openTunnel(ctx, tunnelHost)
	if err != nil {
		return err
	}
	return conn.Close()
}

// dialAPI returns a TLS connection to apiHost. The client trusts only its proxy's CA, so this fails
// unless the proxy intercepts the connection.
func (c *client) dialAPI(ctx context.Context) (*rawConn, error) {
	conn, err := c.connect(ctx, apiHost)
	if err != nil {
		return nil, err
	}
	tlsConn := tls.Client(conn.Conn, &tls.Config{ServerName: apiHost.name, RootCAs: c.roots, NextProtos: []string{"http/1.1"}})
	return closeOnError(newRawConn(tlsConn), tlsConn.HandshakeContext(ctx))
}

// closeOnError returns conn if err is nil. Otherwise it closes conn, and returns the error.
func closeOnError(conn *rawConn, err error) (*rawConn, error) {
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
