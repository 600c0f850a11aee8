package disk

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchEvery = 100 * time.Millisecond
	// leastChange keeps a quiet disk from being reported.
	leastChange = 256 << 10
)

// Watch writes a [Free] as JSON at once and then at each change, until ctx ends. It runs in a
// container, and takes a folder in a volume and one in the container's own layer.
func Watch(ctx context.Context, out io.Writer, volume, layer string) error {
	var reported Free
	for first, ticks := true, time.Tick(watchEvery); ; first = false {
		var free Free
		for i, folder := range []string{volume, layer} {
			var stat unix.Statfs_t
			if err := unix.Statfs(folder, &stat); err != nil {
				return err
			}
			// A file system with no fixed number of inodes gives 0 or a huge number, and neither ever runs low.
			free[2*i], free[2*i+1] = int64(stat.Bavail)*int64(stat.Bsize), int64(min(stat.Ffree, 1<<40))*entrySize //nolint:unconvert // its type depends on the processor
		}
		if first || max(lost(reported, free), lost(free, reported)) >= leastChange {
			if err := json.NewEncoder(out).Encode(free); err != nil {
				return err
			}
			reported = free
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}
