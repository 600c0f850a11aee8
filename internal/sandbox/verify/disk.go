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

// A disk is the sandbox's files, by their absolute names. Only a test has a root but "/".
type disk struct {
	root string
	uid  int
}

func (d disk) locate(name string) string { return filepath.Join(d.root, name) }

func (d disk) stat(name string) (fs.FileInfo, error) { return os.Stat(d.locate(name)) }

func (d disk) proc() (procfs.FS, error) { return procfs.NewFS(d.locate("/proc")) }

// read fails with [fs.ErrNotExist] for all that holds nothing for this user: what is no
// regular file, and another user's file that is closed to this one.
func (d disk) read(name string) ([]byte, error) {
	info, err := d.stat(name)
	if isOutOfReach(err) || err == nil && !info.Mode().IsRegular() { // to open a device can have effects
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.locate(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && errors.Is(err, fs.ErrPermission) && int(owner.Uid) != d.uid {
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

func isOutOfReach(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// reasonOf drops the name from a file's error.
func reasonOf(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// glob takes the folder's name as it is, and a pattern beneath it.
func (d disk) glob(folder, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(d.locate(folder)), pattern) // it fails only on a bad pattern
	for i := range names {
		names[i] = path.Join(folder, names[i])
	}
	return names
}

// distinctFiles drops the names that lead nowhere, or to the same file as an earlier one.
func (d disk) distinctFiles(names []string) (kept []string) {
	type identity struct{ device, inode uint64 }
	seen := map[identity]bool{}
	for _, name := range distinct(names) {
		info, err := d.stat(name)
		if isOutOfReach(err) {
			continue
		}
		if err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			id := identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // it is narrower on some processors
			if seen[id] {
				continue
			}
			seen[id] = true
		}
		kept = append(kept, name)
	}
	return kept
}

// A mount is a file, a socket or a folder that was put into the sandbox.
type mount struct {
	name   string
	origin string // its name in the file system that it came from
	info   fs.FileInfo
}

// kernelFileSystems hold no sockets and nobody's files.
var kernelFileSystems = []string{"proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue", "nsfs", "autofs", "debugfs", "tracefs", "securityfs", "bpf"}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// mounts leaves out the root.
func (d disk) mounts() (mounts []mount, err error) {
	proc, err := d.proc()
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
		if info, err := d.stat(name); err == nil {
			mounts = append(mounts, mount{name, unescapeMount(entry.Root), info})
		}
	}
	return mounts, nil
}
