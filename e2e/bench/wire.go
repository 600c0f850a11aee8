//go:build e2e && linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
)

// A wire is a connection with the least parsing that still checks what arrives.
// Clients and origins share the processors with the proxy, so whatever they spend
// narrows the gap between contestants.
type wire struct {
	net.Conn
	in *bufio.Reader
}

func newWire(conn net.Conn) *wire { return &wire{conn, bufio.NewReaderSize(conn, 2048)} }

func (w *wire) send(message []byte) error {
	_, err := w.Write(message)
	return err
}

// expect reads exactly these bytes.
func (w *wire) expect(want []byte) error {
	for len(want) > 0 {
		got, err := w.in.Peek(min(len(want), w.in.Size()))
		if err != nil {
			return err
		}
		if !bytes.HasPrefix(want, got) {
			return fmt.Errorf("got %.60q, want %.60q", got, want)
		}
		want = want[len(got):]
		_, _ = w.in.Discard(len(got)) // they are in the buffer
	}
	return nil
}

func (w *wire) exchange(message, answer []byte) error {
	if err := w.send(message); err != nil {
		return err
	}
	return w.expect(answer)
}

// A head is an HTTP/1 message's first line and fields. It is valid until the next read.
type head []byte

func (w *wire) readHead() (head, error) {
	for size := 1; ; size = w.in.Buffered() + 1 {
		if _, err := w.in.Peek(size); err != nil {
			return nil, err
		}
		buffered, _ := w.in.Peek(w.in.Buffered())
		if end := bytes.Index(buffered, []byte("\r\n\r\n")); end >= 0 {
			_, err := w.in.Discard(end + 4)
			return buffered[:end+2], err
		}
	}
}

func (h head) has(text string) bool { return bytes.Contains(h, []byte(text)) }

// readOK reads the head of a reply, which must be a 200.
func (w *wire) readOK() (head, error) {
	h, err := w.readHead()
	if err == nil && !bytes.HasPrefix(h, []byte("HTTP/1.1 200 ")) && !bytes.HasPrefix(h, []byte("HTTP/1.0 200 ")) {
		err = fmt.Errorf("got the reply %q", h)
	}
	return h, err
}

// A document is a reply's body, with its messages prepared.
type document struct {
	body, reply []byte
	lengthField string
}

func newDocument(body string) document {
	length := "\r\nContent-Length: " + strconv.Itoa(len(body)) + "\r\n"
	return document{[]byte(body), []byte("HTTP/1.1 200 OK\r\nContent-Type: application/json" + length + "\r\n" + body), length}
}

// get sends a request whose reply must be want.
func (w *wire) get(request []byte, want document) error {
	if err := w.send(request); err != nil {
		return err
	}
	h, err := w.readOK()
	if err != nil {
		return err
	}
	if !h.has(want.lengthField) {
		return fmt.Errorf("got the reply %q, want %d bytes", h, len(want.body))
	}
	return w.expect(want.body)
}

// recordHello returns the first record that crypto/tls sends to a host. Replaying it
// shows a proxy what a real client would, at none of a handshake's cost.
func recordHello(ctx context.Context, h host) ([]byte, error) {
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
