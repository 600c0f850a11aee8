// Package pendingprompt is the full-screen interface of "sandstile pending --watch", in which the
// user decides each pending entry with a single key.
//
// Start with [Run], which is the event loop. The file model.go has the state and handles keys,
// and view.go draws the screen.
package pendingprompt

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/follow"
	"github.com/sandstile/sandstile/internal/cli/format"
)

const (
	// enterScreen switches to the alternate screen, hides the cursor, turns line wrapping off and
	// turns bracketed paste on. leaveScreen undoes all that.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h"
	leaveScreen = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"

	frameInterval = 100 * time.Millisecond
	// refreshInterval is how often the list is read without an event. An entry's cautions change
	// with the rules, and no event reports that.
	refreshInterval = time.Second
)

// Run takes over the terminal until the user quits or the server stops. It then prints the rules that the user has made.
func Run(ctx context.Context, c *console.Console, admin *client.Client) error {
	restore, err := c.MakeRaw()
	if err != nil {
		return err
	}
	m := &model{admin: admin}
	fmt.Fprint(c.Out, enterScreen)
	defer func() {
		fmt.Fprint(c.Out, leaveScreen)
		_ = restore()
		for _, rule := range m.addedRules {
			fmt.Fprintln(c.Out, format.AddedRule(api.MadeRule{Rule: rule}))
		}
	}()
	return loop(ctx, c, admin, m)
}

func loop(ctx context.Context, c *console.Console, admin *client.Client, m *model) error {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()

	var listChanged atomic.Bool
	follower := follow.Follower[api.Pending]{
		EventType: api.PendingEvent,
		Sync: func() error {
			listChanged.Store(true)
			return nil
		},
		Update: func(api.Pending) error {
			listChanged.Store(true)
			return nil
		},
	}
	followerDone := make(chan error, 1)
	following.Go(func() { followerDone <- follower.Run(ctx, admin) })

	keys := readKeys(c.In)
	frames := time.Tick(frameInterval)
	var (
		lastRefresh time.Time
		lastScreen  string
	)
	for {
		select {
		case err := <-followerDone:
			return err
		case key, ok := <-keys:
			if !ok || m.handleKey(ctx, key) {
				return nil
			}
			listChanged.Store(true)
		case <-frames:
		}
		if listChanged.Swap(false) || time.Since(lastRefresh) > refreshInterval {
			if entries, err := admin.Pending(ctx); err == nil { // The follower reports a server that has gone.
				m.setEntries(entries)
			}
			lastRefresh = time.Now()
		}
		columns, rows := c.Size()
		lines := m.view(c.OutStyler(), cmp.Or(columns, 80), cmp.Or(rows, 24))
		screen := cursorHome + clearLine + strings.Join(lines, "\r\n"+clearLine) + clearBelow
		if screen != lastScreen {
			fmt.Fprint(c.Out, screen)
			lastScreen = screen
		}
	}
}

// readKeys sends the result of each read from in. Nothing can interrupt a read of stdin, so its
// goroutine lasts until the process exits.
func readKeys(in io.Reader) <-chan string {
	keys := make(chan string)
	go func() {
		defer close(keys)
		buf := make([]byte, 4096)
		for {
			n, err := in.Read(buf)
			if err != nil {
				return
			}
			keys <- string(buf[:n])
		}
	}()
	return keys
}
