package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

const (
	// A screen of its own, with no cursor, no wrapping, and marks around a paste.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h"
	leaveScreen = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"
	frameTime   = 100 * time.Millisecond
	// rereadTime is for cautions, which change with the rules.
	rereadTime = time.Second
)

// runDesk takes over the terminal until the user quits or serve stops.
func runDesk(ctx context.Context, serve *client.Client) error {
	stdin := int(os.Stdin.Fd())
	before, err := term.MakeRaw(stdin)
	if err != nil {
		return err
	}
	d := &desk{serve: serve}
	fmt.Print(enterScreen)
	defer func() {
		fmt.Print(leaveScreen)
		_ = term.Restore(stdin, before)
		for _, rule := range d.made {
			_ = printMadeRule(api.MadeRule{Rule: rule}, false)
		}
	}()

	ctx, stop := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	var changed atomic.Bool
	changes := follower[api.Pending]{
		events:  api.PendingEvent,
		catchUp: func() error { changed.Store(true); return nil },
		show:    func(api.Pending) error { changed.Store(true); return nil },
	}
	ended := make(chan error, 1)
	following.Go(func() { ended <- changes.run(ctx, serve) })

	keys, frames := readKeys(), time.Tick(frameTime)
	var shown string
	for read := (time.Time{}); ; {
		select {
		case err := <-ended:
			return err
		case key, open := <-keys:
			if !open || d.press(ctx, key) {
				return nil
			}
			changed.Store(true)
		case <-frames:
		}
		if changed.Swap(false) || time.Since(read) > rereadTime {
			if entries, err := serve.Pending(ctx); err == nil { // the follower reports a serve that is gone
				d.show(entries)
			}
			read = time.Now()
		}
		columns, rows := terminalSize()
		lines := d.view(takesColour(os.Stdout), cmp.Or(columns, 80), cmp.Or(rows, 24))
		if next := "\x1b[H\x1b[K" + strings.Join(lines, "\r\n\x1b[K") + "\x1b[J"; next != shown {
			shown = next
			fmt.Print(next)
		}
	}
}

// readKeys ends with the process, since nothing can interrupt a read of stdin.
func readKeys() <-chan string {
	keys := make(chan string)
	go func() {
		defer close(keys)
		buf := make([]byte, 4096)
		for {
			n, err := os.Stdin.Read(buf)
			if err != nil {
				return
			}
			keys <- string(buf[:n])
		}
	}()
	return keys
}
