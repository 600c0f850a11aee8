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

func enableSequences(out *os.File) (restore func() error, err error) {
	console := windows.Handle(out.Fd())
	var before uint32
	if err = windows.GetConsoleMode(console, &before); err == nil {
		err = windows.SetConsoleMode(console, before|windows.ENABLE_PROCESSED_OUTPUT|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING|windows.DISABLE_NEWLINE_AUTO_RETURN)
	}
	if err != nil {
		return nil, fmt.Errorf("this console takes no escape sequences (%w): use Windows Terminal", err)
	}
	return func() error { return windows.SetConsoleMode(console, before) }, nil
}

// readInput returns nothing after a tick without input. An event that is no key
// also ends the wait, so the read may block, and is cancelled when ctx ends.
func readInput(ctx context.Context, in *os.File, buf []byte) (int, error) {
	console := windows.Handle(in.Fd())
	if event, err := windows.WaitForSingleObject(console, uint32(tick.Milliseconds())); event != windows.WAIT_OBJECT_0 {
		return 0, err
	}
	read := make(chan struct{})
	defer close(read)
	defer context.AfterFunc(ctx, func() {
		for { // the read may not have begun
			_ = windows.CancelIoEx(console, nil)
			select {
			case <-read:
				return
			case <-time.After(tick):
			}
		}
	})()
	n, err := in.Read(buf)
	if errors.Is(err, io.EOF) && ctx.Err() == nil { // how os reports Ctrl-Z
		return copy(buf, []byte{substitute}), nil
	}
	return n, err
}
