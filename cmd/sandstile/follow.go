package main

import (
	"context"
	"encoding/json"

	"github.com/sandstile/sandstile/internal/admin"
)

// follow calls catchUp, and then show for each event of one type, until the user
// interrupts. Whenever events were missed it calls catchUp again. Both may see
// something that has been shown already.
func follow[T any](ctx context.Context, serve *admin.Client, session string, want admin.EventType, catchUp func() error, show func(T) error) error {
	stream, err := serve.Follow(ctx, session) // first, so that nothing falls between
	if err != nil {
		return err
	}
	defer stream.Close()

	for err = catchUp(); err == nil; {
		var event admin.Event
		switch event, err = stream.Next(); event.Type {
		case admin.ResetEvent:
			err = catchUp()
		case want:
			var item T
			if err = json.Unmarshal(event.Data, &item); err == nil {
				err = show(item)
			}
		default:
		}
	}
	if ctx.Err() != nil {
		return nil // an interrupt is how following ends
	}
	return err
}
