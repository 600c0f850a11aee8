package patch

import (
	"context"
	"slices"
)

// refuseConflicts refuses the files in which the sandbox has left a conflict of its own.
func (p *part) refuseConflicts(ctx context.Context) error {
	if len(p.conflicts) == 0 {
		return nil
	}
	changes, err := p.scratch.changes(ctx, p.start, p.end) // which lack the excluded files
	inConflict := setOf(p.conflicts)
	for _, c := range changes {
		if inConflict[c.path] {
			p.refuse(c.path, hasMarks+", or leave the file out with --exclude")
		}
	}
	if slices.Contains(p.conflicts, "") {
		p.refuse("", "more files have the marks of a conflict than can be named; resume the session to have them settled")
	}
	return err
}

const hasMarks = "it still has the marks of a conflict; resume the session to have that settled"
