package sandbox

import (
	"context"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/server/session"
)

// A file that could not be stored stays in its volume until the session is discarded. A resume
// meanwhile gets volumes with other names, since such a file may be what filled the disk.

// roomFor returns how many bytes of a session's new and changed files are stored. That is less for a
// sandbox that went over its disk limit, or a resume would bring back what ended it. Its commits
// keep all of their room, since git cannot work with a part of one.
func (k *Keeper) roomFor(ctx context.Context, id string, plan Plan) int64 {
	if found, err := k.Sessions.Find(ctx, id); err == nil && found.Ending == session.OverDisk && plan.Settings.Disk > 0 {
		return min(repo.MaxRoom, plan.Settings.Disk/4)
	}
	return repo.MaxRoom
}

// agentsVolumes has the volumes that the agent writes, with their folders in the sandbox.
var agentsVolumes = map[Role]string{Repos: ReposFolder, Home: HomeFolder, Temp: TempFolder}

func volumeOf(path string) Role {
	for role, folder := range agentsVolumes {
		if strings.HasPrefix(path, folder+"/") {
			return role
		}
	}
	return Repos
}

// FolderOf returns the folder of the volume that has a path of the sandbox's.
func FolderOf(path string) string { return agentsVolumes[volumeOf(path)] }

// holdLeftOut notes the volumes that must stay, once a sandbox has been stored for the last time.
func (l *ledger) holdLeftOut(parts Parts) {
	var gone []repo.LeftOut
	for _, left := range l.Rest.LeftOut {
		if left.Why == repo.Unreachable {
			gone = append(gone, left)
		} else {
			left.Volume = parts.Name(volumeOf(left.Path))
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
