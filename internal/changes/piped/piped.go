// Package piped joins a function that writes to one that reads.
package piped

import (
	"io"
	"sync"
)

// Through returns read's error, once both have ended. An error of write is one of the reader.
func Through(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	var writing sync.WaitGroup
	writing.Go(func() { _ = w.CloseWithError(write(w)) })
	defer writing.Wait()
	defer r.Close()
	return read(r)
}
