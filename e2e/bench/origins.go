//go:build e2e && linux

package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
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

	itemPath   = "/v1/item"   // answers with item
	echoPath   = "/v1/echo"   // answers with the real key
	eventsPath = "/v1/events" // answers with a stream of timestamps

	blockSize     = 256 << 10
	blocksPerPing = 256
	eventsPerGet  = 25
	eventGap      = 2 * time.Millisecond
)

var (
	helloAnswer = []byte("a short answer in place of a ServerHello")
	ping, pong  = []byte("ping"), []byte("pong")
	item        = newDocument("[" + strings.Repeat(`{"id":12345,"name":"an item","text":"some words of an answer"},`, 16) + "null]")

	// epoch lets an origin and a client compare readings of the monotonic clock.
	epoch = time.Now()
)

// origins are the hosts' servers. They last as long as the program.
type origins struct {
	ca       *authority
	hellos   map[host][]byte
	block    []byte // what bulkHost repeats
	registry *registry
	failure  atomic.Pointer[error]
}

func startOrigins(ctx context.Context, packages int) (o *origins, err error) {
	o = &origins{hellos: map[host][]byte{}, block: make([]byte, blockSize)}
	_, _ = rand.Read(o.block) // it never fails
	if o.ca, err = newAuthority("Origins' root"); err != nil {
		return nil, err
	}
	if o.registry, err = newRegistry(packages); err != nil {
		return nil, err
	}
	certificate, err := o.ca.issue(apiHost.name, registryHost.name)
	if err != nil {
		return nil, err
	}
	secure := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"http/1.1"}}

	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listeners := map[host]net.Listener{}
	for _, h := range allHosts {
		if o.hellos[h], err = recordHello(ctx, h); err != nil {
			return nil, err
		}
		if listeners[h], err = config.Listen(ctx, "tcp", h.address.String()); err != nil {
			return nil, err
		}
	}
	names, err := listenDNS(ctx)
	if err != nil {
		return nil, err
	}
	go func() { o.complain(names.ActivateAndServe()) }()
	go func() { o.complain(o.registry.serve(tls.NewListener(listeners[registryHost], secure))) }()
	go o.accept(listeners[tunnelHost], o.serveTunnel)
	go o.accept(listeners[bulkHost], o.serveBulk)
	go o.accept(tls.NewListener(listeners[apiHost], secure), serveAPI)
	go o.accept(listeners[plainHost], servePlain)
	return o, nil
}

func (o *origins) accept(listener net.Listener, serve func(*wire) error) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			o.complain(err)
			return
		}
		go func() {
			defer conn.Close()
			if err := serve(newWire(conn)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
				o.complain(err)
			}
		}()
	}
}

// complain keeps the latest reason for hanging up, which a client cannot see.
func (o *origins) complain(err error) { o.failure.Store(&err) }

func (o *origins) complaint() error {
	if err := o.failure.Load(); err != nil {
		return fmt.Errorf("an origin's last error: %w", *err)
	}
	return nil
}

func (o *origins) serveTunnel(w *wire) error {
	return answerPings(w, o.hellos[tunnelHost], pong, 1)
}

func (o *origins) serveBulk(w *wire) error {
	return answerPings(w, o.hellos[bulkHost], o.block, blocksPerPing)
}

func answerPings(w *wire, hello, answer []byte, times int) error {
	if err := w.expect(hello); err != nil {
		return err
	}
	if err := w.send(helloAnswer); err != nil {
		return err
	}
	for {
		if err := w.expect(ping); err != nil {
			return err
		}
		for range times {
			if err := w.send(answer); err != nil {
				return err
			}
		}
	}
}

func servePlain(w *wire) error {
	for {
		request, err := w.readHead()
		if err != nil {
			return err
		}
		if !request.has("GET " + itemPath + " ") {
			return fmt.Errorf("got the request %q", request)
		}
		if err := w.send(item.reply); err != nil {
			return err
		}
	}
}

func serveAPI(w *wire) error {
	for {
		request, err := w.readHead()
		switch {
		case err != nil:
		case !request.has("\r\nAuthorization: Bearer " + realKey + "\r\n"):
			err = fmt.Errorf("the real key is not in %q", request)
		case request.has("GET " + itemPath + " "):
			err = w.send(item.reply)
		case request.has("GET " + echoPath + " "):
			err = w.send(newDocument(`"` + realKey + `"`).reply)
		case request.has("GET " + eventsPath + " "):
			err = sendEvents(w)
		default:
			err = fmt.Errorf("got the request %q", request)
		}
		if err != nil {
			return err
		}
	}
}

// eventFormat is a server-sent event that holds its nanoseconds since epoch.
const eventFormat = "data: {\"sent\":%d}\n\n"

func sendEvents(w *wire) error {
	if err := w.send([]byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")); err != nil {
		return err
	}
	for range eventsPerGet {
		time.Sleep(eventGap)
		event := fmt.Sprintf(eventFormat, time.Since(epoch))
		if _, err := fmt.Fprintf(w, "%x\r\n%s\r\n", len(event), event); err != nil {
			return err
		}
	}
	return w.send([]byte("0\r\n\r\n"))
}
