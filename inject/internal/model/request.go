package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// MaxSize is the most that a request may hold, both as sent and decoded.
const MaxSize = 64 << 20

// The other bounds on a request.
const (
	maxDepth    = 256
	maxValues   = 4_000_000 // tiny ones are the slowest to read
	maxKeys     = 10_000    // in an object and those around it
	maxText     = 16 << 10  // bytes in a key, a number, or a URL other than data:
	maxFetches  = 1000
	maxURLBytes = 128 << 10 // in the hosts and paths of all fetches
	maxTools    = 32
	maxOffered  = 1000
	maxName     = 200 // bytes; the rest is dropped
	maxID       = 512 // bytes
	maxModel    = 200 // bytes; the rest is dropped
	maxType     = 100 // bytes; a longer one is none that we know
)

var (
	// ErrTooLarge is wrapped by the error for a request that is past a bound.
	ErrTooLarge = errors.New("the request is too large")
	// ErrUnreadable is wrapped around an error from the body itself.
	ErrUnreadable = errors.New("the request cannot be read")
)

func tooLarge(bound int, what string) error {
	return fmt.Errorf("%w: it has more than %d %s", ErrTooLarge, bound, what)
}

// A Request is what a model request asks of the provider. Its strings hold only
// printable characters, but for Offered.
type Request struct {
	// Type is the top-level "type", as in a WebSocket's response.create. It is
	// empty if there is none or it is long.
	Type string
	// Model is the first 200 bytes of the model's name.
	Model string
	// Fetches are distinct, in the order of the request.
	Fetches []Fetch
	// Tools are distinct names for tool: rules. Each matches [a-z][a-z0-9_]{0,63}.
	Tools []string
	// Offered are all the tools that the model is given: a function by its name, after
	// that of each namespace and a dot, and any other as "type:" and its type. Past
	// maxOffered there is one that says so. They may hold any character.
	Offered []string
	// Previous is the id of the reply that the request continues. The caller
	// judges it, since only it knows which ids the session was given.
	Previous string
	// Tokens is an estimate of the input, and MostTokens is what it will not exceed. Neither
	// counts what Previous stands for.
	Tokens, MostTokens int64
}

// A Fetch is a request that the provider would make for the sandbox.
type Fetch struct {
	Method string // GET, or POST for an MCP server
	Target allowlist.Target
	Secure bool   // by https
	Path   string // as written, without query or fragment; "/" if empty
}

// ReadRequest reads a whole request, whose Content-Encoding is coding. Reading
// body must never wait for a client, since large requests take turns.
//
// An error is ctx's, or wraps [ErrTooLarge] or [ErrUnreadable], or else says why
// the request is malformed. Its text then completes "The request is malformed: "
// and repeats nothing from the request.
func ReadRequest(ctx context.Context, p Provider, body io.Reader, coding string) (Request, error) {
	f, ok := formats[p]
	if !ok {
		return Request{}, errors.New("its provider is not known")
	}
	turn := &turn{ctx: ctx}
	defer turn.end()
	sent := turn.meter(bodyReader{body})

	switch strings.ToLower(strings.Trim(coding, " \t")) {
	case "", "identity":
		return f.read(sent)
	case "gzip", "x-gzip":
		return readGzip(f, sent, turn)
	case "zstd":
		return readZstd(f, sent, turn)
	}
	return Request{}, errors.New("it has a content coding other than one of gzip and zstd")
}

// A bodyReader marks the errors of a body, to tell them from a decoder's.
type bodyReader struct {
	body io.Reader
}

func (r bodyReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // only io.EOF itself is a clean end
		err = fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return n, err
}
