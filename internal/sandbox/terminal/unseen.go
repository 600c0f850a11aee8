package terminal

import (
	"bytes"
	"io"
	"os/exec"
)

// RunUnseen runs cmd on a terminal that nobody looks at or types on, until it exits or hangUp is closed.
func RunUnseen(cmd *exec.Cmd, hangUp <-chan struct{}) (exitCode int, err error) {
	var first bytes.Buffer
	_ = writeFrame(&first, size{columns: 120, rows: 40}.frame()) // which cannot fail there
	return Serve(io.MultiReader(&first, silence(hangUp)), io.Discard, cmd)
}

// A silence ends when its channel is closed.
type silence <-chan struct{}

func (s silence) Read([]byte) (int, error) {
	<-s
	return 0, io.EOF
}
