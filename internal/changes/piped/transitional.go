// Package piped forwards to [git.Pipe].
package piped

import (
	"io"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Through calls [git.Pipe].
func Through(write func(io.Writer) error, read func(io.Reader) error) error {
	return git.Pipe(write, read)
}
