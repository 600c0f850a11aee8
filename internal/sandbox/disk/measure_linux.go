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

// Measure returns the bytes that are allocated beneath folder, and to the deleted files that the
// processes in proc hold open. It stops counting above enough.
//
// What it reads is the sandbox's, and may change meanwhile. So it follows no link, opens
// nothing but folders, and fails where it cannot look.
func Measure(ctx context.Context, folder, proc string, enough int64) (int64, error) {
	m := meter{enough: enough, seen: map[inode]bool{}}
	if err := m.walk(ctx, unix.AT_FDCWD, folder); err != nil {
		return 0, err
	}
	m.addDeleted(proc)
	return m.total, nil
}

type meter struct {
	total, enough int64
	seen          map[inode]bool // the files that could be met twice
}

type inode struct{ device, number uint64 }

func (m *meter) add(stat *unix.Stat_t) {
	if stat.Nlink != 1 && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		id := inode{stat.Dev, stat.Ino}
		if m.seen[id] {
			return
		}
		m.seen[id] = true
	}
	m.total += max(stat.Blocks*512, entrySize)
}

// walk goes by descriptors, since a path can be longer than the kernel takes.
func (m *meter) walk(ctx context.Context, parent int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return unlessChanged(err)
	}
	if m.add(&stat); stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return unlessChanged(err)
	}
	folder := os.NewFile(uintptr(fd), "a folder") // its name is the sandbox's, and stays out of errors
	defer folder.Close()
	for m.total <= m.enough && ctx.Err() == nil {
		names, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return unlessChanged(err)
		}
		for _, name := range names {
			if err := m.walk(ctx, fd, name); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// unlessChanged drops the error of an entry that has just been removed or replaced.
func unlessChanged(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

// addDeleted passes over a process or a descriptor that has gone meanwhile.
func (m *meter) addDeleted(proc string) {
	descriptors, _ := filepath.Glob(filepath.Join(proc, "[0-9]*/fd/*")) // the pattern is valid
	for _, descriptor := range descriptors {
		var stat unix.Stat_t
		target, _ := os.Readlink(descriptor)
		inMemory := strings.HasPrefix(target, "/memfd:") || strings.HasPrefix(target, "/dev/")
		if !inMemory && unix.Stat(descriptor, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			m.add(&stat)
		}
	}
}
