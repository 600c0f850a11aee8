// Package sni reads a TLS ClientHello and finds the server name in it (RFC 8446, sections 4.1.2
// and 5.1; RFC 6066, section 3). Start reading at [Read].
//
// crypto/tls can find the name too, but it copies the ClientHello five times, which costs a tunnel
// more than all of its other checks together. This package parses only what leads to the name. It
// rejects any ClientHello in which two parsers could find different names.
package sni

import "errors"

// FirstByte is the first byte of every ClientHello: the content type of a handshake record.
const FirstByte = 22

const (
	recordHeaderSize   = 5
	recordMajorVersion = 3
	maxRecordSize      = 1 << 14
	messageHeaderSize  = 4

	messageClientHello    = 1
	extensionServerName   = 0
	extensionPointFormats = 11
	nameTypeHostName      = 0
)

// ErrInvalid means that the client sent something other than a well-formed ClientHello.
var ErrInvalid = errors.New("it is no TLS hello")

var errIncomplete = errors.New("the ClientHello is incomplete")

// A parser parses one ClientHello, which may arrive in pieces and span several records.
type parser struct {
	consumed int    // the size of the complete records so far
	message  []byte // the joined contents of those records

	// These offsets into message are set once the message is complete.
	messageEnd   int
	nameEnd      int
	pointFormats int // the start of the ec_point_formats list, or zero if there is none
}

// parse takes all bytes received so far, and returns the server name, which may be empty. If it
// fails with errIncomplete, the caller calls it again when more bytes have arrived.
func (p *parser) parse(received []byte) (name string, err error) {
	for {
		content, err := nextRecord(received[p.consumed:])
		if err != nil {
			return "", err
		}
		if p.consumed == 0 {
			// Most ClientHellos fit in one record and need no copy. The capacity is cut so that
			// an append cannot overwrite the caller's bytes.
			p.message = content[:len(content):len(content)]
		} else {
			p.message = append(p.message, content...)
		}
		p.consumed += recordHeaderSize + len(content)

		if p.message[0] != messageClientHello {
			return "", ErrInvalid
		}
		message := cursor{data: p.message[1:]}
		body := message.readVector(messageHeaderSize - 1)
		if !message.truncated {
			p.messageEnd = messageHeaderSize + len(body.data)
			return p.parseBody(body)
		}
	}
}

// nextRecord returns the content of the handshake record at the start of data.
func nextRecord(data []byte) ([]byte, error) {
	if len(data) > 0 && data[0] != FirstByte || len(data) > 1 && data[1] != recordMajorVersion {
		return nil, ErrInvalid
	}
	record := cursor{data: data}
	record.readBytes(1 + 2) // content type and version
	size := record.readUint(2)
	if !record.truncated && (size == 0 || size > maxRecordSize) {
		return nil, ErrInvalid
	}
	content := record.readBytes(size)
	if record.truncated {
		return nil, errIncomplete
	}
	return content, nil
}

// parseBody returns the server name in the body of a complete ClientHello, and sets p's offsets.
func (p *parser) parseBody(body cursor) (string, error) {
	body.readBytes(2 + 32) // legacy_version and random
	body.readVector(1)     // legacy_session_id
	body.readVector(2)     // cipher_suites
	body.readVector(1)     // legacy_compression_methods
	if body.atEnd() {
		return "", nil
	}

	var name string
	extensions := body.readVector(2)
	for len(extensions.data) > 0 {
		extensionType := extensions.readUint(2)
		extension := extensions.readVector(2)
		extensionEnd := p.messageEnd - len(extensions.data) // The extensions end the message.
		switch {
		case extensionType == extensionPointFormats && p.pointFormats == 0:
			p.pointFormats = extensionEnd - len(extension.data) + 1 // The list follows a length byte.
		case extensionType == extensionServerName:
			hostName, ok := parseServerName(extension)
			if !ok || name != "" {
				return "", ErrInvalid
			}
			name, p.nameEnd = string(hostName), extensionEnd
		}
	}
	if !extensions.atEnd() || !body.atEnd() {
		return "", ErrInvalid
	}
	return name, nil
}

// parseServerName parses a server_name extension, which must hold one host name and nothing else.
func parseServerName(extension cursor) (hostName []byte, ok bool) {
	list := extension.readVector(2)
	nameType := list.readUint(1)
	hostName = list.readVector(2).data
	return hostName, nameType == nameTypeHostName && len(hostName) > 0 && list.atEnd() && extension.atEnd()
}

// A cursor reads the fields of a TLS structure. A read past the end sets truncated, and from then
// on all reads return zero values. So a caller needs to check only once, after its last read.
type cursor struct {
	data      []byte // not read yet
	truncated bool
}

// atEnd reports whether the reads so far have consumed exactly all of the data.
func (c *cursor) atEnd() bool { return len(c.data) == 0 && !c.truncated }

func (c *cursor) readBytes(n int) []byte {
	if n > len(c.data) {
		c.data, c.truncated = nil, true
		return nil
	}
	field := c.data[:n]
	c.data = c.data[n:]
	return field
}

// readUint reads a big-endian integer of size bytes.
func (c *cursor) readUint(size int) int {
	n := 0
	for _, b := range c.readBytes(size) {
		n = n<<8 | int(b)
	}
	return n
}

// readVector reads a length of lengthSize bytes, and returns a cursor over that many bytes.
func (c *cursor) readVector(lengthSize int) cursor {
	length := c.readUint(lengthSize)
	return cursor{data: c.readBytes(length)}
}
