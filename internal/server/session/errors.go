package session

import (
	"errors"
	"fmt"
)

// These are the kinds of error that the caller of the API can fix. The text of such an error is
// written for a person.
var (
	ErrInvalid  = errors.New("invalid")
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
)

// Errorf returns an error that matches kind in [errors.Is], and whose text is only the formatted
// message. The kind is [ErrInvalid], [ErrNotFound] or [ErrConflict].
func Errorf(kind error, format string, args ...any) error {
	return callerError{kind, fmt.Sprintf(format, args...)}
}

type callerError struct {
	kind error
	text string
}

func (e callerError) Error() string { return e.text }
func (e callerError) Unwrap() error { return e.kind }

var errAllowInReview = Errorf(ErrConflict, "nothing can be allowed in a review")

func errJustEnded(name string) error {
	return Errorf(ErrNotFound, "session %q has just ended", name)
}
