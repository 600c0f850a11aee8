package terminal

import (
	"bytes"
	"io"
	"os/exec"
)

// RunHeadless runs cmd on a pty that gets no input and whose output is discarded. It returns when cmd
// exits. Closing hangUp hangs up the pty.
func RunHeadless(cmd *exec.Cmd, hangUp <-chan struct{}) (exitCode int, err error) {
	var first bytes.Buffer
	// Writing to a buffer cannot fail.
	_ = writeFrame(&first, windowSize{columns: 120, rows: 40}.frame())
	return Serve(io.MultiReader(&first, blockingReader(hangUp)), io.Discard, cmd)
}

// A blockingReader blocks until its channel is closed, and then reports the end of the file.
type blockingReader <-chan struct{}

func (r blockingReader) Read([]byte) (int, error) {
	<-r
	return 0, io.EOF
}
