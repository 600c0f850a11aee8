package disk

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Measure returns the bytes that are allocated to the files under folder, and to the deleted files
// that the processes listed in proc hold open. It stops counting once the total exceeds limit.
//
// The sandbox controls these files and may change them during the walk. Measure therefore follows
// no link, opens nothing but folders, and fails on a folder that it cannot read.
func Measure(ctx context.Context, folder, proc string, limit int64) (int64, error) {
	c := sizeCounter{limit: limit, seen: map[inode]bool{}}
	if err := c.addTree(ctx, unix.AT_FDCWD, folder); err != nil {
		return 0, err
	}
	c.addDeletedFiles(proc)
	return c.total, nil
}

type sizeCounter struct {
	total, limit int64
	seen         map[inode]bool // only hard-linked and deleted files, which can be met twice
}

type inode struct{ device, number uint64 }

func (c *sizeCounter) add(stat *unix.Stat_t) {
	if stat.Nlink != 1 && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		id := inode{stat.Dev, stat.Ino}
		if c.seen[id] {
			return
		}
		c.seen[id] = true
	}
	c.total += max(stat.Blocks*512, entrySize)
}

// addTree counts the entry name in the folder with the descriptor parent, and all beneath it. It
// uses descriptors because a whole path can be longer than the kernel accepts.
func (c *sizeCounter) addTree(ctx context.Context, parent int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return ignoreConcurrentChange(err)
	}
	c.add(&stat)
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return ignoreConcurrentChange(err)
	}
	folder := os.NewFile(uintptr(fd), "a folder") // The sandbox chose the real name, so it stays out of errors.
	defer folder.Close()
	for c.total <= c.limit && ctx.Err() == nil {
		names, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return ignoreConcurrentChange(err)
		}
		for _, name := range names {
			if err := c.addTree(ctx, fd, name); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// ignoreConcurrentChange drops the error for an entry that has just been removed or replaced.
func ignoreConcurrentChange(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

// addDeletedFiles counts the deleted files that are still open. It skips a process or a
// descriptor that has gone in the meantime.
func (c *sizeCounter) addDeletedFiles(proc string) {
	descriptors, _ := filepath.Glob(filepath.Join(proc, "[0-9]*/fd/*")) // The pattern is valid.
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if strings.HasPrefix(target, "/memfd:") || strings.HasPrefix(target, "/dev/") {
			continue // The file is in memory.
		}
		var stat unix.Stat_t
		if unix.Stat(descriptor, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			c.add(&stat)
		}
	}
}
