package netconn_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// waitOneMinute returns nil after a minute, or the error of ctx if that ends first.
func waitOneMinute(ctx context.Context) error {
	select {
	case <-time.After(time.Minute):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func wantContent(t *testing.T, r io.Reader, want string) {
	t.Helper()
	if got, err := io.ReadAll(r); string(got) != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestWatchIsCancelledWhenClientHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := newPipe(t)
		time.AfterFunc(time.Second, func() { _ = client.Close() })
		err := netconn.NewWatcher(server, nil).Watch(t.Context(), waitOneMinute)
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the wait cancelled", err)
		}
	})
}

func TestWatchLeavesIdleConnectionUsable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := newPipe(t)
		watcher := netconn.NewWatcher(server, nil)
		assert.NoError(t, watcher.Watch(t.Context(), waitOneMinute))
		sendAndClose(client, "later")
		wantContent(t, watcher.Conn(), "later")
	})
}

func TestWatchLosesNoBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := newPipe(t)
		watcher := netconn.NewWatcher(server, []byte("before, "))
		sendAndClose(client, "during")
		for range 2 {
			assert.NoError(t, watcher.Watch(t.Context(), waitOneMinute))
		}
		wantContent(t, watcher.Conn(), "before, during")
	})
}
