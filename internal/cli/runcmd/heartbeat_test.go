package runcmd

import (
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

func TestStatusWithoutTerminalPrintsEachNoticeOnce(t *testing.T) {
	var stderr strings.Builder
	streams := &sandboxIO{console: &console.Console{Err: &stderr}}
	var r runner
	r.Plan.Settings.Disk = 10 << 30
	status := api.SandboxStatus{
		NearLimit: api.EndingIdle,
		TimeLeft:  duration.Duration(30 * time.Second),
		Disk:      disk.Warning{Used: 8 << 30},
		Pending:   []string{"a.test"},
	}
	r.showStatus(streams, api.SandboxStatus{}, status)
	r.showStatus(streams, status, status)

	const want = "Sandstile: this sandbox uses 8.0 GiB of disk space, and ends above 10 GiB. Its changes will be kept.\n" +
		"Sandstile: this sandbox ends in 30s, unless something happens. Its changes will be kept.\n" +
		"Sandstile: a.test is pending. Decide with `sandstile ui` or `sandstile pending --watch`.\n"
	if got := stderr.String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got, want := r.statusTitle(status), "disk 8.0 GiB of 10 GiB; 1 pending: a.test; ends in 30s"; got != want {
		t.Errorf("got the title %q, want %q", got, want)
	}
}
