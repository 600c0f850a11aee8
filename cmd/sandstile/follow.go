package main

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

// A follower shows a list and then its changes. Both of its functions may meet
// something that has been shown already.
type follower[T any] struct {
	session string // its id, or "" for all
	events  api.EventType
	catchUp func() error // reads the list: at first, and whenever events were missed
	show    func(T) error
}

// run follows until the user interrupts or serve stops. It reconnects when it is
// dropped, which happens if its own output is not read for a while.
func (f follower[T]) run(ctx context.Context, serve *client.Client) error {
	for again := false; ; again = true {
		stream, err := serve.Follow(ctx, f.session) // before the list, so that nothing falls between
		if err == nil {
			err = f.read(stream)
		} else if again {
			err = fmt.Errorf("serve has stopped: %w", err)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // an interrupt is how following ends
		}
		if !errors.Is(err, client.ErrStreamEnded) {
			return err
		}
		time.Sleep(reconnectDelay)
	}
}

func (f follower[T]) read(stream *client.Stream) error {
	defer stream.Close()
	if err := f.catchUp(); err != nil {
		return err
	}
	for {
		event, err := stream.Next()
		if err == nil {
			err = f.handle(event)
		}
		if err != nil {
			return err
		}
	}
}

func (f follower[T]) handle(event api.Event) error {
	switch event.Type {
	case api.ResetEvent:
		return f.catchUp()
	case f.events:
		var item T
		if err := json.Unmarshal(event.Data, &item); err != nil {
			return err
		}
		return f.show(item)
	default:
		return nil
	}
}
