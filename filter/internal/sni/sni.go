// Package sni finds the server's name in a TLS ClientHello (RFC 8446, sections 4.1.2 and
// 5.1; RFC 6066, section 3).
//
// crypto/tls can do that too, but copies the hello five times and costs a tunnel more than
// all of its other checks. This reads only what leads to the name, and refuses whatever
// two readers could take for different names.
package sni

import "errors"

// FirstByte is that of every hello.
const FirstByte = 22

const (
	recordHeaderSize  = 5
	maxRecordSize     = 1 << 14
	messageHeaderSize = 4
	clientHello       = 1
	serverName        = 0
	pointFormats      = 11
	hostName          = 0
)

// The errors of [Parser.Parse].
var (
	ErrIncomplete = errors.New("more of the hello is to come")
	ErrInvalid    = errors.New("it is no TLS hello")
)

// A Parser reads one hello as it arrives.
type Parser struct {
	done    int    // how many bytes were whole records
	message []byte // their content

	// The positions in message, once it is whole.
	end     int
	nameEnd int
	points  int // where the list of ec_point_formats starts; zero if there is none
}

// Parse takes all that has arrived so far, and returns the name in it, if there is one.
func (p *Parser) Parse(arrived []byte) (name string, err error) {
	for {
		content, err := nextRecord(arrived[p.done:])
		if err != nil {
			return "", err
		}
		if p.done == 0 {
			p.message = content[:len(content):len(content)] // mostly there is no other to append
		} else {
			p.message = append(p.message, content...)
		}
		p.done += recordHeaderSize + len(content)

		if p.message[0] != clientHello {
			return "", ErrInvalid
		}
		message := reader{rest: p.message[1:]}
		if body := message.vector(messageHeaderSize - 1); !message.short {
			p.end = messageHeaderSize + len(body.rest)
			return p.nameIn(body)
		}
	}
}

func nextRecord(data []byte) (content []byte, _ error) {
	if len(data) > 0 && data[0] != FirstByte || len(data) > 1 && data[1] != 3 {
		return nil, ErrInvalid
	}
	record := reader{rest: data}
	record.take(3)
	size := record.number(2)
	if !record.short && (size == 0 || size > maxRecordSize) {
		return nil, ErrInvalid
	}
	if content = record.take(size); record.short {
		return nil, ErrIncomplete
	}
	return content, nil
}

func (p *Parser) nameIn(body reader) (name string, _ error) {
	body.take(2 + 32) // the version and the random
	body.vector(1)    // the session's id
	body.vector(2)    // the cipher suites
	body.vector(1)    // the methods of compression
	if body.ended() {
		return "", nil
	}
	extensions := body.vector(2)
	for len(extensions.rest) > 0 {
		kind, data := extensions.number(2), extensions.vector(2)
		dataEnd := p.end - len(extensions.rest) // the extensions are last
		if kind == pointFormats && p.points == 0 {
			p.points = dataEnd - len(data.rest) + 1
		}
		if kind != serverName {
			continue
		}
		names := data.vector(2)
		nameKind, text := names.number(1), names.vector(2).rest
		if name != "" || nameKind != hostName || len(text) == 0 || !names.ended() || !data.ended() {
			return "", ErrInvalid
		}
		name, p.nameEnd = string(text), dataEnd
	}
	if !extensions.ended() || !body.ended() {
		return "", ErrInvalid
	}
	return name, nil
}

// A reader gives nothing more once it has been asked for more than it has.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) ended() bool { return len(r.rest) == 0 && !r.short }

func (r *reader) take(n int) (taken []byte) {
	if n > len(r.rest) {
		r.rest, r.short = nil, true
		return nil
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

func (r *reader) number(size int) (n int) {
	for _, b := range r.take(size) {
		n = n<<8 | int(b)
	}
	return n
}

// vector reads a length of that many bytes, and as many bytes as it says.
func (r *reader) vector(lengthSize int) reader { return reader{rest: r.take(r.number(lengthSize))} }
