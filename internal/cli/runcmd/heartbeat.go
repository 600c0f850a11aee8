package runcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/format"
)

const (
	heartbeatInterval = time.Second
	// maxMissedHeartbeats is how many heartbeats in a row may fail before the server counts as gone.
	maxMissedHeartbeats = 3
)

// sendHeartbeats tells the server that the command is still there, and shows the user the status
// that comes back. It returns why the sandbox is over, or nil when ctx ends.
func (r *runner) sendHeartbeats(ctx context.Context, streams *sandboxIO) error {
	var previous api.SandboxStatus
	for missed := 0; missed < maxMissedHeartbeats; {
		select {
		case <-time.After(heartbeatInterval):
		case <-ctx.Done():
			return nil
		}
		status, err := r.Serve.Heartbeat(ctx, r.Run, streams.takeActivity())
		if err != nil {
			missed++
			continue
		}
		if status.Ending != "" {
			return r.endingError(status.Ending)
		}
		if r.flags.unattended { // Nobody could decide, so the blocked hosts are listed at the end instead.
			status.Pending = nil
		}
		r.showStatus(streams, previous, status)
		missed, previous = 0, status
	}
	return errors.New("serve has gone")
}

// showStatus prints the warnings that are new, and puts the whole status in the terminal's title.
// If there is no title, it prints the new pending entries too.
func (r *runner) showStatus(streams *sandboxIO, previous, current api.SandboxStatus) {
	warnings := r.newWarnings(previous, current)
	for _, warning := range warnings {
		if !r.Plan.Review {
			warning += " Its changes will be kept."
		}
		streams.notify(warning)
	}

	newlyPending := slices.DeleteFunc(slices.Clone(current.Pending), func(rule string) bool { return slices.Contains(previous.Pending, rule) })
	ringBell := len(warnings) > 0 || len(newlyPending) > 0
	if streams.setTitle(r.statusTitle(current), ringBell) {
		return
	}
	for _, rule := range newlyPending {
		streams.notify(rule + " is pending. Decide with `sandstile ui` or `sandstile pending --watch`.")
	}
}

// newWarnings returns a sentence for each limit that has come near since the previous status.
func (r *runner) newWarnings(previous, current api.SandboxStatus) []string {
	settings := r.Plan.Settings
	var warnings []string
	if current.Disk.Used > 0 && previous.Disk.Used == 0 {
		warnings = append(warnings, fmt.Sprintf("this sandbox uses %s of disk space, and ends above %s.",
			format.DiskSize(current.Disk.Used), format.DiskSize(settings.Disk)))
	}
	if current.Disk.Free > 0 && previous.Disk.Free == 0 {
		warnings = append(warnings, fmt.Sprintf("the disk of %s has room for only %s more, and this sandbox ends before it is full.",
			r.Plan.Engine, format.DiskSize(current.Disk.Free)))
	}
	if current.NearLimit != "" && current.NearLimit != previous.NearLimit {
		condition := "unless something happens"
		if current.NearLimit == api.EndingTurn {
			condition = "unless you type, since one turn may last " + settings.Turn.String()
		}
		warnings = append(warnings, fmt.Sprintf("this sandbox ends in %s, %s.", current.TimeLeft, condition))
	}
	return warnings
}

// statusTitle returns all that needs the user's attention in a few words, or "" if nothing does.
func (r *runner) statusTitle(status api.SandboxStatus) string {
	var parts []string
	if status.Disk.Used > 0 {
		parts = append(parts, "disk "+format.DiskSize(status.Disk.Used)+" of "+format.DiskSize(r.Plan.Settings.Disk))
	}
	if status.Disk.Free > 0 {
		parts = append(parts, "disk nearly full")
	}
	if len(status.Pending) > 0 {
		parts = append(parts, fmt.Sprintf("%d pending: %s", len(status.Pending), strings.Join(status.Pending, ", ")))
	}
	if status.NearLimit != "" {
		parts = append(parts, "ends in "+status.TimeLeft.String())
	}
	return strings.Join(parts, "; ")
}
