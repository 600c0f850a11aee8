//go:build e2e && linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
)

// A rawConn is a connection with just enough parsing to check what arrives. Clients and origins share
// the CPUs with the proxy, so any time that they spend hides the differences between proxies.
type rawConn struct {
	net.Conn
	reader *bufio.Reader
}

func newRawConn(netConn net.Conn) *rawConn {
	return &rawConn{netConn, bufio.NewReaderSize(netConn, 2048)}
}

func (conn *rawConn) send(message []byte) error {
	_, err := conn.Write(message)
	return err
}

// expect reads as many bytes as want has, which must be the same.
func (conn *rawConn) expect(want []byte) error {
	for len(want) > 0 {
		got, err := conn.reader.Peek(min(len(want), conn.reader.Size()))
		if err != nil {
			return err
		}
		if !bytes.HasPrefix(want, got) {
			return fmt.Errorf("got %.60q, want %.60q", got, want)
		}
		want = want[len(got):]
		_, _ = conn.reader.Discard(len(got)) // This cannot fail, because the bytes are buffered.
	}
	return nil
}

// exchange sends a message, and expects the answer.
func (conn *rawConn) exchange(message, answer []byte) error {
	if err := conn.send(message); err != nil {
		return err
	}
	return conn.expect(answer)
}

// A headerBlock is the first line and the headers of an HTTP/1 message. It points into the connection's
// buffer, so it is valid only until the next read.
type headerBlock []byte

func (conn *rawConn) readHeaders() (headerBlock, error) {
	for size := 1; ; size = conn.reader.Buffered() + 1 {
		if _, err := conn.reader.Peek(size); err != nil {
			return nil, err
		}
		buffered, _ := conn.reader.Peek(conn.reader.Buffered())
		if end := bytes.Index(buffered, []byte("\r\n\r\n")); end >= 0 {
			_, err := conn.reader.Discard(end + 4)
			return buffered[:end+2], err
		}
	}
}

func (h headerBlock) contains(text string) bool { return bytes.Contains(h, []byte(text)) }

// readOK reads the headers of a response, whose status must be 200.
func (conn *rawConn) readOK() (headerBlock, error) {
	h, err := conn.readHeaders()
	if err == nil && !bytes.HasPrefix(h, []byte("HTTP/1.1 200 ")) && !bytes.HasPrefix(h, []byte("HTTP/1.0 200 ")) {
		err = fmt.Errorf("got the reply %q", h)
	}
	return h, err
}

// A cannedResponse is a response that is built in advance.
type cannedResponse struct {
	body, response []byte
	lengthHeader   string
}

func newCannedResponse(body string) cannedResponse {
	length := "\r\nContent-Length: " + strconv.Itoa(len(body)) + "\r\n"
	return cannedResponse{
		body:         []byte(body),
		response:     []byte("HTTP/1.1 200 OK\r\nContent-Type: application/json" + length + "\r\n" + body),
		lengthHeader: length,
	}
}

// get sends a request, whose response must be want.
func (conn *rawConn) get(request []byte, want cannedResponse) error {
	if err := conn.send(request); err != nil {
		return err
	}
	h, err := conn.readOK()
	if err != nil {
		return err
	}
	if !h.contains(want.lengthHeader) {
		return fmt.Errorf("got the reply %q, want %d bytes", h, len(want.body))
	}
	return conn.expect(want.body)
}
