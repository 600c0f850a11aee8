// Package panics turns a panic into an error, on goroutines where it would
// otherwise end the process.
package panics

import (
	"fmt"
	"runtime/debug"
)

// An Error is a panic that was caught. Its text leaves the cause to the log.
type Error struct {
	Cause string
	Stack []byte
}

func (*Error) Error() string { return "the proxy failed while carrying it" }

// Catch sets *err if the function that has deferred it panics.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		*err = &Error{fmt.Sprint(cause), debug.Stack()}
	}
}

// Call returns the error of work, or its panic.
func Call(work func() error) (err error) {
	defer Catch(&err)
	return work()
}
