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

// A client is a sandbox, with its messages prepared.
type client struct {
	trial    *trial
	proxy    *url.URL // nil for none
	token    string   // what it holds for apiHost
	roots    *x509.CertPool
	connects map[host][]byte
	plainGet []byte
}

func newClient(t *trial, proxy *url.URL, token string, rootPEM []byte) *client {
	c := &client{trial: t, proxy: proxy, token: token, roots: x509.NewCertPool(), connects: map[host][]byte{}}
	c.roots.AppendCertsFromPEM(rootPEM)
	var password string
	target := itemPath
	if proxy != nil {
		target = "http://" + plainHost.name + itemPath
		if secret, ok := proxy.User.Password(); ok {
			password = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+secret)) + "\r\n"
		}
	}
	c.plainGet = request("GET", target, plainHost.name, password)
	for _, h := range []host{tunnelHost, bulkHost, apiHost} {
		c.connects[h] = request("CONNECT", h.name+":443", h.name+":443", password)
	}
	return c
}

func request(method, target, host, fields string) []byte {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: bench\r\n%s\r\n", method, target, host, fields)
}

func (c *client) apiGet(path string) []byte {
	return request("GET", path, apiHost.name, "Accept: */*\r\nAuthorization: Bearer "+c.token+"\r\n")
}

var proxyEndpoint = netip.MustParseAddrPort(proxyAddress)

// dial connects to the proxy, or to the host if there is none.
func (c *client) dial(ctx context.Context, h host) (*wire, error) {
	address := h.address
	if c.proxy != nil {
		address = proxyEndpoint
	}
	conn, err := (&net.Dialer{KeepAlive: -1}).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	if err != nil {
		return nil, err
	}
	return newWire(conn), conn.SetDeadline(time.Now().Add(2*c.trial.time + 2*patience))
}

// connect returns a way to the host, on which nothing has been said yet.
func (c *client) connect(ctx context.Context, h host) (*wire, error) {
	w, err := c.dial(ctx, h)
	if err != nil || c.proxy == nil {
		return w, err
	}
	if err = w.send(c.connects[h]); err == nil {
		_, err = w.readOK()
	}
	return w.unless(err)
}

// tunnel returns a tunnel that has carried a hello and its answer.
func (c *client) tunnel(ctx context.Context, h host) (*wire, error) {
	w, err := c.connect(ctx, h)
	if err != nil {
		return nil, err
	}
	c.trial.requests.Add(1)
	return w.unless(w.exchange(c.trial.origins.hellos[h], helloAnswer))
}

// visit opens a tunnel and closes it.
func (c *client) visit(ctx context.Context) error {
	w, err := c.tunnel(ctx, tunnelHost)
	if err != nil {
		return err
	}
	return w.Close()
}

// api returns a TLS connection for apiHost. The client trusts only its proxy's CA.
func (c *client) api(ctx context.Context) (*wire, error) {
	w, err := c.connect(ctx, apiHost)
	if err != nil {
		return nil, err
	}
	secure := tls.Client(w.Conn, &tls.Config{ServerName: apiHost.name, RootCAs: c.roots, NextProtos: []string{"http/1.1"}})
	return newWire(secure).unless(secure.HandshakeContext(ctx))
}

// unless returns w, or closes it if there was an error.
func (w *wire) unless(err error) (*wire, error) {
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}
