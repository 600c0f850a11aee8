package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// enableEscapeSequences makes the console interpret escape sequences.
func enableEscapeSequences(out *os.File) (restore func() error, err error) {
	console := windows.Handle(out.Fd())
	var before uint32
	err = windows.GetConsoleMode(console, &before)
	if err == nil {
		err = windows.SetConsoleMode(console, before|windows.ENABLE_PROCESSED_OUTPUT|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING|windows.DISABLE_NEWLINE_AUTO_RETURN)
	}
	if err != nil {
		return nil, fmt.Errorf("this console takes no escape sequences (%w): use Windows Terminal", err)
	}
	return func() error { return windows.SetConsoleMode(console, before) }, nil
}

// readInput reads from the console, and returns 0 bytes after pollInterval without input. Events other
// than keys also end the wait, so the read may block. It is therefore cancelled when ctx ends.
func readInput(ctx context.Context, in *os.File, buf []byte) (int, error) {
	console := windows.Handle(in.Fd())
	if event, err := windows.WaitForSingleObject(console, uint32(pollInterval.Milliseconds())); event != windows.WAIT_OBJECT_0 {
		return 0, err
	}
	read := make(chan struct{})
	defer close(read)
	defer context.AfterFunc(ctx, func() {
		// Cancelling is repeated, because the read may not have started yet.
		for {
			_ = windows.CancelIoEx(console, nil)
			select {
			case <-read:
				return
			case <-time.After(pollInterval):
			}
		}
	})()
	n, err := in.Read(buf)
	// Package os reports Ctrl-Z as the end of the file.
	if errors.Is(err, io.EOF) && ctx.Err() == nil {
		return copy(buf, []byte{substituteByte}), nil
	}
	return n, err
}
