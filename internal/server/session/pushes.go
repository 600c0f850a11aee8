package session

import (
	"context"
	"slices"
	"time"

	"github.com/sandstile/sandstile/internal/server/store"
)

// maxPushes is how many pushes a session remembers.
const maxPushes = 10

// A PushState says how far a push has come.
type PushState string

// The states of a push. One whose process was killed stays PushStarted.
const (
	PushStarted PushState = "started"
	PushDone    PushState = "done"
	PushFailed  PushState = "failed"
)

// A Push is one attempt to push a sandbox's changes.
type Push struct {
	ID           string       `json:"id" pattern:"^[a-z0-9]{1,32}$"`
	Time         time.Time    `json:"time" doc:"When it got its state"`
	State        PushState    `json:"state" enum:"started,done,failed" doc:"A push that was killed stays started"`
	Failure      string       `json:"failure,omitempty" doc:"Why nothing was sent"`
	Repositories []PushResult `json:"repositories,omitempty" doc:"What became of each, once the push has begun to send"`
}

// A PushResult is what a push has done in one repository.
type PushResult struct {
	Name    string `json:"name"`
	Text    string `json:"text,omitempty" doc:"What was done"`
	Link    string `json:"link,omitempty" doc:"To a pull request, or to the page that opens one; always http or https"`
	Failure string `json:"failure,omitempty" doc:"Why the rest was not done"`
}

// PutPush stores a push with its session, which may have ended. It replaces the one with the same id.
func (r *Registry) PutPush(ctx context.Context, id string, push Push) error {
	latest := store.Push{ID: push.ID, Time: push.Time.UTC(), State: string(push.State), Failure: push.Failure}
	for _, result := range push.Repositories {
		latest.Repositories = append(latest.Repositories, store.PushResult(result))
	}
	return r.edit(ctx, id, func(s *store.Session) (changed bool) {
		pushes := slices.DeleteFunc(slices.Clone(s.Pushes), func(p store.Push) bool { return p.ID == latest.ID })
		if len(pushes) >= maxPushes { // failures give way first, so that no run of them costs a link
			oldest := max(0, slices.IndexFunc(pushes, func(p store.Push) bool { return PushState(p.State) != PushDone }))
			pushes = slices.Delete(pushes, oldest, oldest+1)
		}
		s.Pushes = slices.Concat(pushes, []store.Push{latest})
		return true
	})
}

func describePushes(stored []store.Push) (pushes []Push) {
	for _, p := range stored {
		push := Push{ID: p.ID, Time: p.Time, State: PushState(p.State), Failure: p.Failure}
		for _, result := range p.Repositories {
			push.Repositories = append(push.Repositories, PushResult(result))
		}
		pushes = append(pushes, push)
	}
	return pushes
}
