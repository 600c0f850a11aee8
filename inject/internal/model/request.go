package model

import (
	"context"
	"errors"
	"io"

	"github.com/sandstile/sandstile/allowlist"
)

// MaxSize is the most that a request may hold, decoded.
const MaxSize = 64 << 20

var (
	// ErrTooLarge is wrapped by the error for a request that is past a bound.
	ErrTooLarge = errors.New("the request is too large")
	// ErrUnreadable is wrapped around an error from the body itself.
	ErrUnreadable = errors.New("the request cannot be read")
)

// A Request is what a model request asks of the provider.
type Request struct {
	Type     string
	Model    string
	Fetches  []Fetch
	Tools    []string
	Previous string
	Tokens   int64
}

// A Fetch is a request that the provider would make.
type Fetch struct {
	Method string
	Target allowlist.Target
	Secure bool
	Path   string
}

// ReadRequest refuses every request, as it knows no format yet.
func ReadRequest(ctx context.Context, p Provider, body io.Reader, coding string) (Request, error) {
	return Request{}, errors.New("its format is not known")
}
