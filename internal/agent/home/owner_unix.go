//go:build unix

package home

import (
	"os"
	"syscall"
)

// An owner is the user to whom a folder belongs, if this process runs as root. Otherwise it is the
// zero value and does nothing. When root sets up another user's home, the files must belong to that
// user.
type owner struct {
	uid, gid int
}

func ownerOf(info os.FileInfo) owner {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		return owner{int(stat.Uid), int(stat.Gid)}
	}
	return owner{}
}

// owns reports whether a file belongs to o. The check keeps root from copying its own secrets to o
// through a hard link.
func (o owner) owns(info os.FileInfo) bool { return o.uid == 0 || ownerOf(info).uid == o.uid }

func (o owner) chown(file *os.File) error {
	if o.uid == 0 {
		return nil
	}
	return file.Chown(o.uid, o.gid)
}

func (o owner) chownFolder(root *os.Root, name string) error {
	if o.uid == 0 {
		return nil
	}
	folder, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	return o.chown(folder)
}
