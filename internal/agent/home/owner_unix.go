//go:build unix

package home

import (
	"os"
	"syscall"
)

// An owner is who a folder belongs to. When root sets up another user's home, the
// files are private to that user, not to root.
type owner struct {
	uid, gid int
}

func ownerOf(info os.FileInfo) owner {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		return owner{int(stat.Uid), int(stat.Gid)}
	}
	return owner{}
}

// has keeps root from copying its own secrets to o through a hard link.
func (o owner) has(info os.FileInfo) bool { return o.uid == 0 || ownerOf(info).uid == o.uid }

func (o owner) take(file *os.File) error {
	if o.uid == 0 {
		return nil
	}
	return file.Chown(o.uid, o.gid)
}

func (o owner) takeFolder(root *os.Root, name string) error {
	if o.uid == 0 {
		return nil
	}
	made, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer made.Close()
	return o.take(made)
}
