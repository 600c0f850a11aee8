// Package panics turns a panic into an error, for goroutines in which a panic would otherwise end
// the process. Defer [Catch], or wrap a function in [Call].
package panics

import (
	"fmt"
	"runtime/debug"
)

// An Error is a recovered panic. Its message may reach a sandbox, so it includes neither field.
// The fields are meant for the log.
type Error struct {
	Cause string // the value that was passed to panic
	Stack []byte
}

func (*Error) Error() string { return "the proxy failed while carrying it" }

// Catch recovers from a panic and stores it in *err as an [*Error]. It must be deferred directly.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		*err = &Error{Cause: fmt.Sprint(cause), Stack: debug.Stack()}
	}
}

// Call calls f and returns its error, or an [*Error] if f panics.
func Call(f func() error) (err error) {
	defer Catch(&err)
	return f()
}
