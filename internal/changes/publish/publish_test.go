package publish

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A fakeBackend has one session, whose changes have been discarded or are stale. The tests of
// package changescmd and the end-to-end tests cover publishing with real repositories.
type fakeBackend struct {
	Backend
	stale     string
	recordErr error
	pushes    []api.Push
}

func (*fakeBackend) Session(context.Context, string) (api.Session, error) { return api.Session{}, nil }

func (*fakeBackend) StoredSandbox(context.Context, string) (api.StoredSandbox, error) {
	return api.StoredSandbox{}, nil
}

func (b *fakeBackend) Changes(context.Context, string) (io.ReadCloser, string, error) {
	return io.NopCloser(strings.NewReader("")), b.stale, nil
}

func (b *fakeBackend) RecordPush(ctx context.Context, _ string, push api.Push) error {
	b.pushes = append(b.pushes, push)
	return errors.Join(ctx.Err(), b.recordErr)
}

func TestCheckRefusesStaleChanges(t *testing.T) {
	publisher := Publisher{Backend: &fakeBackend{stale: "the disk is full"}}
	changes := assert.Must(publisher.Open(t.Context()))(t)
	defer changes.Close()
	_, err := changes.Check(t.Context(), patch.Request{Action: patch.Apply})
	assert.ErrorContains(t, err, "latest changes cannot be stored", "the disk is full")
}

func TestPublishRefusesDiscardedChanges(t *testing.T) {
	publisher := Publisher{Backend: &fakeBackend{}}
	if _, err := publisher.Publish(t.Context(), &patch.Proposal{}, patch.Consent{}); !errors.Is(err, ErrDiscarded) {
		t.Errorf("got %v, want %v", err, ErrDiscarded)
	}
}

func TestFailedPushIsRecordedAfterInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	backend := &fakeBackend{}
	publisher := Publisher{Backend: backend, Warn: func(warning string) { t.Error(warning) }}
	publisher.RecordFailedPush(ctx, errors.New("no network"))
	if got := backend.pushes; len(got) != 1 || got[0].State != api.PushFailed || got[0].Failure != "no network" {
		t.Errorf("recorded %+v", got)
	}
}

func TestUnrecordedPushCausesWarning(t *testing.T) {
	var warning string
	publisher := Publisher{Backend: &fakeBackend{recordErr: errors.New("the store is down")}, Warn: func(text string) { warning = text }}
	publisher.RecordFailedPush(t.Context(), errors.New("no network"))
	assert.Contains(t, warning, "is not kept with the session", "the store is down")
}
