package limits

import (
	"net/http"
	"strings"
)

// A cost is an estimate, in bytes, of the memory that something keeps while it is open. It
// includes the stacks of its goroutines.
const (
	// A connection from a sandbox has one of these three costs at a time.
	CostTunnel      = 12 << 10
	costConnection  = 24 << 10 // the HTTP server reads it in cleartext
	CostIntercepted = 96 << 10

	// CostLargeH2Headers is added to an HTTP/2 connection when it first sends headers in several
	// frames. One byte of those can stand for a whole line, and the decoders keep their buffers.
	CostLargeH2Headers = 384 << 10

	// A request costs its headers and costRequest. One that is forwarded also costs costReply.
	costRequest = 16 << 10
	costReply   = 48 << 10

	// A pooled connection to an origin has one of these two costs.
	CostOrigin    = 32 << 10
	CostTLSOrigin = 88 << 10
	// Such a connection keeps the origin's certificates, parsed. Each byte of a handshake beyond
	// TypicalHandshakeSize adds CostCertificateByte.
	CostCertificateByte  = 10
	TypicalHandshakeSize = 16 << 10

	// The bytes of headers are kept in several copies, and each line becomes an entry in a map.
	costHeaderByte     = 3
	costHeaderLine     = 96
	replyHeadersCopies = 3
	// CostUnparsedByte is for headers whose lines cannot be counted yet, and may all be short.
	CostUnparsedByte = 20
	// TypicalHeaderCost is what the fixed costs already include for headers.
	TypicalHeaderCost = 8 << 10

	// A reply that is masked has to be decompressed.
	costGzipDecoder = 64 << 10
	costZstdDecoder = 9 << 20
)

// MinWindow is the HTTP/2 flow-control window that a stream always gets. It is enough for a
// stream of events.
const MinWindow = 64 << 10

// HeaderCost returns the cost of headers of that many bytes and lines.
func HeaderCost(size, lines int) int { return size*costHeaderByte + lines*costHeaderLine }

// ConnectCost returns the cost of a request for a tunnel whose handshake had that many bytes.
func ConnectCost(size int) int { return costRequest + HeaderCost(size, 0) }

// RequestCost returns the cost of an HTTP request and of a typical reply to it.
func RequestCost(r *http.Request) int {
	headers := HeaderCost(MeasureRequest(r))
	cost := costRequest + headers
	if r.Method != http.MethodConnect {
		cost += costReply + headers // Forwarding copies the headers.
	}
	if r.ProtoMajor == 2 && r.ContentLength != 0 {
		cost += MinWindow
	}
	return cost
}

// ExtraReplyCost returns what res costs beyond the typical reply in [RequestCost].
func ExtraReplyCost(res *http.Response, masked bool) int {
	cost := 0
	if headers := HeaderCost(measureHeader(res.Header)); headers > TypicalHeaderCost {
		cost = replyHeadersCopies * headers
	}
	if coding := res.Header["Content-Encoding"]; masked && coding != nil {
		cost += costGzipDecoder
		if strings.EqualFold(coding[0], "zstd") {
			cost += costZstdDecoder
		}
	}
	return cost
}

// MeasureRequest returns the bytes of a request's first line and headers, and the number of headers.
func MeasureRequest(r *http.Request) (size, lines int) {
	size, lines = measureHeader(r.Header)
	return size + len(r.Method) + len(r.RequestURI) + len(r.Host), lines
}

func measureHeader(header http.Header) (size, lines int) {
	for name, values := range header {
		lines += len(values)
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size, lines
}
