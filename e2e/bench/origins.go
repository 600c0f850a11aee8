//go:build e2e && linux

package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	realKey = "made-up-real-key-0123456789"

	itemPath   = "/v1/item"   // responds with item
	echoPath   = "/v1/echo"   // responds with the real key
	eventsPath = "/v1/events" // responds with a stream of timestamps

	blockSize     = 256 << 10
	blocksPerPing = 256
	eventsPerGet  = 25
	eventGap      = 2 * time.Millisecond
)

var (
	helloAnswer = []byte("a short answer in place of a ServerHello")
	ping, pong  = []byte("ping"), []byte("pong")
	item        = newCannedResponse("[" + strings.Repeat(`{"id":12345,"name":"an item","text":"some words of an answer"},`, 16) + "null]")

	// epoch lets an origin and a client compare readings of the monotonic clock.
	epoch = time.Now()
)

// origins holds the servers of all hosts. They run until the program exits.
type origins struct {
	ca           *certAuthority
	clientHellos map[host][]byte
	block        []byte // the data that bulkHost sends repeatedly
	registry     *registry
	lastErr      atomic.Pointer[error]
}

// startOrigins starts the server of every host, and the DNS server. The registry gets the given
// number of packages.
func startOrigins(ctx context.Context, packages int) (o *origins, err error) {
	o = &origins{clientHellos: map[host][]byte{}, block: make([]byte, blockSize)}
	_, _ = rand.Read(o.block) // crypto/rand never returns an error.
	o.ca, err = newCA("Origins' root")
	if err != nil {
		return nil, err
	}
	o.registry, err = newRegistry(packages)
	if err != nil {
		return nil, err
	}
	certificate, err := o.ca.issue(apiHost.name, registryHost.name)
	if err != nil {
		return nil, err
	}
	tlsConfig := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"http/1.1"}}

	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listeners := map[host]net.Listener{}
	for _, h := range allHosts {
		o.clientHellos[h], err = recordClientHello(ctx, h)
		if err != nil {
			return nil, err
		}
		listeners[h], err = config.Listen(ctx, "tcp", h.address.String())
		if err != nil {
			return nil, err
		}
	}
	dnsServer, err := listenDNS(ctx)
	if err != nil {
		return nil, err
	}
	go func() { o.setLastError(dnsServer.ActivateAndServe()) }()
	go func() { o.setLastError(o.registry.serve(tls.NewListener(listeners[registryHost], tlsConfig))) }()
	go o.accept(listeners[tunnelHost], o.serveTunnel)
	go o.accept(listeners[bulkHost], o.serveBulk)
	go o.accept(tls.NewListener(listeners[apiHost], tlsConfig), serveAPI)
	go o.accept(listeners[plainHost], servePlain)
	return o, nil
}

// recordClientHello returns the first record that crypto/tls sends to a host. Replaying it shows a proxy
// what a real client would send, without the cost of a handshake.
func recordClientHello(ctx context.Context, h host) ([]byte, error) {
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: h.name, NextProtos: []string{"h2", "http/1.1"}}).HandshakeContext(ctx)
		_ = client.Close()
	}()
	header := make([]byte, 5) // RFC 8446, section 5.1
	if _, err := io.ReadFull(server, header); err != nil {
		return nil, err
	}
	fragment := make([]byte, binary.BigEndian.Uint16(header[3:]))
	_, err := io.ReadFull(server, fragment)
	return append(header, fragment...), err
}

func (o *origins) accept(listener net.Listener, serve func(*rawConn) error) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			o.setLastError(err)
			return
		}
		go func() {
			defer conn.Close()
			if err := serve(newRawConn(conn)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
				o.setLastError(err)
			}
		}()
	}
}

// setLastError saves why an origin closed a connection, which its client cannot see.
func (o *origins) setLastError(err error) { o.lastErr.Store(&err) }

func (o *origins) lastError() error {
	if err := o.lastErr.Load(); err != nil {
		return fmt.Errorf("an origin's last error: %w", *err)
	}
	return nil
}

func (o *origins) serveTunnel(conn *rawConn) error {
	return answerPings(conn, o.clientHellos[tunnelHost], pong, 1)
}

func (o *origins) serveBulk(conn *rawConn) error {
	return answerPings(conn, o.clientHellos[bulkHost], o.block, blocksPerPing)
}

// answerPings expects the ClientHello, and then responds to each ping with several copies of answer.
func answerPings(conn *rawConn, hello, answer []byte, times int) error {
	if err := conn.expect(hello); err != nil {
		return err
	}
	if err := conn.send(helloAnswer); err != nil {
		return err
	}
	for {
		if err := conn.expect(ping); err != nil {
			return err
		}
		for range times {
			if err := conn.send(answer); err != nil {
				return err
			}
		}
	}
}

func servePlain(conn *rawConn) error {
	for {
		request, err := conn.readHeaders()
		if err != nil {
			return err
		}
		if !request.contains("GET " + itemPath + " ") {
			return fmt.Errorf("got the request %q", request)
		}
		if err := conn.send(item.response); err != nil {
			return err
		}
	}
}

// serveAPI serves apiHost, and requires the real key in every request.
func serveAPI(conn *rawConn) error {
	for {
		request, err := conn.readHeaders()
		if err != nil {
			return err
		}
		switch {
		case !request.contains("\r\nAuthorization: Bearer " + realKey + "\r\n"):
			err = fmt.Errorf("the real key is not in %q", request)
		case request.contains("GET " + itemPath + " "):
			err = conn.send(item.response)
		case request.contains("GET " + echoPath + " "):
			err = conn.send(newCannedResponse(`"` + realKey + `"`).response)
		case request.contains("GET " + eventsPath + " "):
			err = sendEvents(conn)
		default:
			err = fmt.Errorf("got the request %q", request)
		}
		if err != nil {
			return err
		}
	}
}

// eventFormat is a server-sent event that holds the time of its sending, in nanoseconds since epoch.
const eventFormat = "data: {\"sent\":%d}\n\n"

func sendEvents(conn *rawConn) error {
	if err := conn.send([]byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")); err != nil {
		return err
	}
	for range eventsPerGet {
		time.Sleep(eventGap)
		event := fmt.Sprintf(eventFormat, time.Since(epoch))
		if _, err := fmt.Fprintf(conn, "%x\r\n%s\r\n", len(event), event); err != nil {
			return err
		}
	}
	return conn.send([]byte("0\r\n\r\n"))
}
