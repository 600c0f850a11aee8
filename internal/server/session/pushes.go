package session

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// maxPushes is how many pushes a session remembers.
const maxPushes = 10

// PutPush stores a push with its session, which may have ended. It replaces a push with the same id.
func (r *Registry) PutPush(ctx context.Context, sessionID string, push api.Push) error {
	latest := store.Push{ID: push.ID, Time: push.Time.UTC(), State: push.State, Failure: push.Failure}
	for _, result := range push.Repositories {
		latest.Repositories = append(latest.Repositories, store.PushResult(result))
	}
	return r.updateSession(ctx, sessionID, func(s *store.Session) (changed bool) {
		pushes := slices.DeleteFunc(slices.Clone(s.Pushes), func(p store.Push) bool { return p.ID == latest.ID })
		if len(pushes) >= maxPushes {
			// The oldest unsuccessful push is dropped first, so that a series of failures does not
			// displace the link of a successful one.
			drop := max(0, slices.IndexFunc(pushes, func(p store.Push) bool { return p.State != api.PushDone }))
			pushes = slices.Delete(pushes, drop, drop+1)
		}
		s.Pushes = slices.Concat(pushes, []store.Push{latest})
		return true
	})
}

func describePushes(stored []store.Push) (pushes []api.Push) {
	for _, p := range stored {
		push := api.Push{ID: p.ID, Time: p.Time, State: p.State, Failure: p.Failure}
		for _, result := range p.Repositories {
			push.Repositories = append(push.Repositories, api.PushResult(result))
		}
		pushes = append(pushes, push)
	}
	return pushes
}
