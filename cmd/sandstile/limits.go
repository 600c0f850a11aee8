package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// findUnenforced settles the limits that the sandbox must do without, and warns of each.
func (r *runner) findUnenforced(ctx context.Context) {
	r.Plan.Unenforced = r.Plan.Engine.Lacks(ctx, r.machine, r.Plan.Settings.Image)
	for _, controller := range r.Plan.Unenforced {
		what := map[engine.Controller]string{engine.CPU: "processors", engine.Memory: "memory", engine.PIDs: "processes"}[controller]
		r.Warn(fmt.Sprintf("%s has no %s controller, so the sandbox has no limit on its %s; without root, that takes cgroups v2 and `Delegate=cpu memory pids` for systemd's user@.service",
			r.Plan.Engine, controller, what))
	}
}

// explainStart adds the remedy to a failure of the sandbox's start, if one is known.
func (r *runner) explainStart(err error) error {
	if r.machine.IsSnapFailure(err) {
		return fmt.Errorf("%w; the snap of Docker cannot start a container with no-new-privileges, which a sandbox needs: "+
			"install Ubuntu's package docker.io, Docker's own docker-ce or Podman in its place (`snap remove docker` also deletes its images and volumes)", err)
	}
	return err
}

// tellOfDisk says each of the two warnings when it begins, and returns what belongs in the title.
func (r *runner) tellOfDisk(d *display, last, now disk.Warning) (title []string, fresh bool) {
	kept := map[bool]string{false: " Its changes will be kept."}[r.Plan.Review]
	if now.Used > 0 {
		title = append(title, "disk "+sizeText(now.Used)+" of "+sizeText(r.Plan.Settings.Disk))
		if fresh = last.Used == 0; fresh {
			d.say(fmt.Sprintf("Sandstile: this sandbox uses %s of disk space, and ends above %s.%s", sizeText(now.Used), sizeText(r.Plan.Settings.Disk), kept))
		}
	}
	if now.Free > 0 {
		title = append(title, "disk nearly full")
		if last.Free == 0 {
			fresh = true
			d.say(fmt.Sprintf("Sandstile: the disk of %s has room for only %s more, and this sandbox ends before it is full.%s", r.Plan.Engine, sizeText(now.Free), kept))
		}
	}
	return title, fresh
}

// endingError says why the sandbox was ended, and for the disk what to do about it.
func (r *runner) endingError(ending api.Ending) error {
	switch ending {
	case api.EndingDisk:
		return fmt.Errorf("%w (%s); --disk SIZE gives it more", endedBy(ending), sizeText(r.Plan.Settings.Disk))
	case api.EndingDiskFull:
		return fmt.Errorf("%w; `%s system df` shows what takes up its space", endedBy(ending), r.Plan.Engine)
	default:
		return endedBy(ending)
	}
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
