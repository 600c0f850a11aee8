// Package follow keeps a command up to date with one of the server's lists, through the admin
// API's event stream. Start with [Follower].
package follow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

const reconnectDelay = 200 * time.Millisecond

// A Follower reads a list and then its changes. Both of its functions may be given an item that
// they have already seen.
type Follower[T any] struct {
	// SessionID limits the events to one session. If it is empty, all sessions are followed.
	SessionID string
	// EventType is the type of the events that contain a T.
	EventType api.EventType
	// Sync reads the list. It is called at the start, and whenever events may have been missed.
	Sync func() error
	// Update is called with each item that has been added or changed.
	Update func(T) error
}

// Run follows the list until ctx ends, which is not an error, or until the server stops.
//
// It reconnects when the server drops the stream, as the server does if nobody reads the command's output for a while.
func (f Follower[T]) Run(ctx context.Context, admin *client.Client) error {
	for reconnecting := false; ; reconnecting = true {
		// The stream is opened before the list is read, so that no change falls between the two.
		stream, err := admin.Follow(ctx, f.SessionID)
		if err == nil {
			err = f.read(stream)
		} else if reconnecting {
			err = fmt.Errorf("serve has stopped: %w", err)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // an interrupt is the normal way to stop following
		}
		if !errors.Is(err, client.ErrStreamEnded) {
			return err
		}
		time.Sleep(reconnectDelay)
	}
}

func (f Follower[T]) read(stream *client.Stream) error {
	defer stream.Close()
	if err := f.Sync(); err != nil {
		return err
	}
	for {
		event, err := stream.Next()
		if err != nil {
			return err
		}
		switch event.Type {
		case api.ResetEvent:
			err = f.Sync()
		case f.EventType:
			var item T
			if err := json.Unmarshal(event.Data, &item); err != nil {
				return err
			}
			err = f.Update(item)
		default:
		}
		if err != nil {
			return err
		}
	}
}
