//go:build linux

package verify

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

const maxFileSize = 8 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)

// A fileSystem gives access to the sandbox's files by their absolute names. Its root is "/" except in
// tests.
type fileSystem struct {
	root string
	uid  int
}

func (fsys fileSystem) realPath(name string) string { return filepath.Join(fsys.root, name) }

func (fsys fileSystem) stat(name string) (fs.FileInfo, error) { return os.Stat(fsys.realPath(name)) }

func (fsys fileSystem) proc() (procfs.FS, error) { return procfs.NewFS(fsys.realPath("/proc")) }

// readFile returns the content of a regular file. It fails with [fs.ErrNotExist] for everything from
// which this user can learn nothing: a file that is not regular, and another user's file that this
// user may not read.
func (fsys fileSystem) readFile(name string) ([]byte, error) {
	info, err := fsys.stat(name)
	// The type is checked first, because opening a device can have side effects.
	if isInaccessible(err) || err == nil && !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(fsys.realPath(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && errors.Is(err, fs.ErrPermission) && int(owner.Uid) != fsys.uid {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(content) > maxFileSize {
		return nil, errTooLarge
	}
	return content, err
}

// isInaccessible reports whether err means that a path leads to nothing that this user can see.
func isInaccessible(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// withoutPath returns the cause inside a [fs.PathError], for messages that name the file themselves.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// glob returns the names beneath folder that match pattern. Special characters in folder have no
// effect.
func (fsys fileSystem) glob(folder, pattern string) []string {
	// Glob fails only on a malformed pattern.
	names, _ := fs.Glob(os.DirFS(fsys.realPath(folder)), pattern)
	for i := range names {
		names[i] = path.Join(folder, names[i])
	}
	return names
}

// uniqueFiles drops the names that are inaccessible, or that lead to the same file as an earlier name.
func (fsys fileSystem) uniqueFiles(names []string) (result []string) {
	type identity struct{ device, inode uint64 }
	seen := map[identity]bool{}
	for _, name := range unique(names) {
		info, err := fsys.stat(name)
		if isInaccessible(err) {
			continue
		}
		if err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			id := identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on some architectures.
			if seen[id] {
				continue
			}
			seen[id] = true
		}
		result = append(result, name)
	}
	return result
}

// A mount is a file, a socket or a folder that is mounted into the sandbox.
type mount struct {
	name   string
	origin string // its path in the file system that it was mounted from
	info   fs.FileInfo
}

// kernelFileSystems are the file system types that hold neither sockets nor users' files.
var kernelFileSystems = []string{"proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue", "nsfs", "autofs", "debugfs", "tracefs", "securityfs", "bpf"}

// unescapeMount decodes the octal escapes in /proc/self/mountinfo.
var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// mounts returns the sandbox's mounts, except for the root and the kernel's own file systems.
func (fsys fileSystem) mounts() (mounts []mount, err error) {
	proc, err := fsys.proc()
	if err != nil {
		return nil, err
	}
	entries, err := proc.GetMounts()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := unescapeMount(entry.MountPoint)
		if name == "/" || slices.Contains(kernelFileSystems, entry.FSType) {
			continue
		}
		if info, err := fsys.stat(name); err == nil {
			mounts = append(mounts, mount{name, unescapeMount(entry.Root), info})
		}
	}
	return mounts, nil
}
