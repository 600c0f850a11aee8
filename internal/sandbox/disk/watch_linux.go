package disk

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchInterval = 100 * time.Millisecond
	// minReportedChange keeps a quiet disk from causing reports.
	minReportedChange = 256 << 10
)

// Watch writes a [FreeSpace] as JSON, at once and then at each change, until ctx ends. It runs in
// a container, and takes one folder in a volume and one in the container's own layer.
func Watch(ctx context.Context, out io.Writer, volumeFolder, layerFolder string) error {
	ticks := time.Tick(watchInterval)
	var reported *FreeSpace
	for {
		free, err := readFreeSpace(volumeFolder, layerFolder)
		if err != nil {
			return err
		}
		if reported == nil || largestChange(*reported, free) >= minReportedChange {
			if err := json.NewEncoder(out).Encode(free); err != nil {
				return err
			}
			reported = &free
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func readFreeSpace(volumeFolder, layerFolder string) (FreeSpace, error) {
	var free FreeSpace
	for i, folder := range []string{volumeFolder, layerFolder} {
		var stat unix.Statfs_t
		if err := unix.Statfs(folder, &stat); err != nil {
			return FreeSpace{}, err
		}
		free[2*i] = int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // The type of Bsize depends on the processor.
		// A file system with no fixed number of inodes reports 0 or a huge number, and neither ever runs low.
		free[2*i+1] = int64(min(stat.Ffree, 1<<40)) * entrySize
	}
	return free, nil
}
