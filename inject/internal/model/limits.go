package model

import (
	"errors"
	"fmt"
)

// These limits bound the time and memory that one request can cost. A request that exceeds one of
// them fails with [ErrTooLarge].
const (
	MaxSize     = 64 << 20  // bytes in a request, both as sent and decompressed
	MaxDepth    = 256       // levels of nesting
	MaxValues   = 4_000_000 // JSON values, of which tiny ones are the slowest to read
	MaxKeys     = 10_000    // keys in an object and the objects around it
	MaxText     = 16 << 10  // bytes in a key, a number, or a URL other than a data: URL
	MaxFetches  = 1000      // distinct URLs
	MaxURLBytes = 128 << 10 // bytes in the hosts and paths of all URLs together
	MaxTools    = 32        // distinct provider tools
	MaxIDLength = 512       // bytes in the ID of a response
)

// What exceeds these limits is dropped, and the request is still accepted.
const (
	MaxOffered        = 1000 // entries in Request.Offered
	MaxToolNameLength = 200  // bytes in one such entry
	MaxModelLength    = 200  // bytes in a model's name
	MaxOtherModels    = 32   // names in Request.OtherModels
	MaxTypeLength     = 100  // bytes in a "type"; no known type is longer
)

// An error from reading a request is the context's error, or wraps one of these two, or else says
// why the request is malformed. In the last case its text completes the sentence "The request is
// malformed: ". No error quotes the request.
var (
	// ErrTooLarge means that a request exceeds a limit.
	ErrTooLarge = errors.New("the request is too large")
	// ErrUnreadable is wrapped around an error that the body's reader returned.
	ErrUnreadable = errors.New("the request cannot be read")
)

// TooLarge returns an [ErrTooLarge] that names the limit and what it counts.
func TooLarge(limit int, unit string) error {
	return fmt.Errorf("%w: it has more than %d %s", ErrTooLarge, limit, unit)
}
