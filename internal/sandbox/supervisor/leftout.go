package supervisor

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// roomFor returns how many bytes of a session's new and changed files are stored. That is less for a
// sandbox that went over its disk limit, or a resume would bring back what ended it. Its commits
// keep all of their room, since git cannot work with a part of one.
func (k *Supervisor) roomFor(ctx context.Context, id string, plan sandbox.Plan) int64 {
	if found, err := k.Sessions.Find(ctx, id); err == nil && found.Ending == api.EndingDisk && plan.Settings.Disk > 0 {
		return min(repo.MaxRoom, plan.Settings.Disk/4)
	}
	return repo.MaxRoom
}

// holdLeftOut notes the volumes that must stay, once a sandbox has been stored for the last time.
func (l *ledger) holdLeftOut(parts sandbox.Resources) {
	var gone []repo.LeftOut
	for _, left := range l.Rest.LeftOut {
		if left.Why == repo.Unreachable {
			gone = append(gone, left)
		} else {
			left.Volume = parts.Name(sandbox.VolumeOf(left.Path))
			l.Held = append(l.Held, left)
		}
	}
	l.Rest.LeftOut = gone
}

func (l ledger) heldVolumes() (names []string) {
	for _, left := range l.Held {
		names = append(names, left.Volume)
	}
	return names
}

// rest includes what earlier sandboxes of the session have left out.
func (l ledger) rest() repo.Rest {
	return repo.Rest{Others: l.Rest.Others, LeftOut: slices.Concat(l.Held, l.Rest.LeftOut)}
}
