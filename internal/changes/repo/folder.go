package repo

import (
	"errors"
	"io/fs"
	"os"
	"path"
)

// A folder is a work tree, seen as git sees it: nothing lies beyond a link.
type folder struct {
	*os.Root
	known map[string]bool // the paths found to be real folders
}

func openFolder(dir string) (folder, error) {
	root, err := os.OpenRoot(dir)
	return folder{root, map[string]bool{".": true}}, err
}

// find returns nil if nothing has that name.
func (f folder) find(name string) (fs.FileInfo, error) {
	if ok, err := f.hasFolder(path.Dir(name)); !ok {
		return nil, err
	}
	info, err := f.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

func (f folder) hasFolder(name string) (bool, error) {
	if f.known[name] {
		return true, nil
	}
	info, err := f.find(name)
	if info == nil || !info.IsDir() {
		return false, err
	}
	f.known[name] = true
	return true, nil
}

// files returns those of names that git could store, and the others.
func (f folder) files(names []string) (present, absent []string, err error) {
	for _, name := range names {
		var info fs.FileInfo
		if inWorkTree(name) {
			if info, err = f.find(name); err != nil {
				return nil, nil, err
			}
		}
		if isFile(info) {
			present = append(present, name)
		} else {
			absent = append(absent, name)
		}
	}
	return present, absent, nil
}

// makeFolder returns false if a file or a link is in the way.
func (f folder) makeFolder(name string) (bool, error) {
	if f.known[name] {
		return true, nil
	}
	if ok, err := f.makeFolder(path.Dir(name)); !ok {
		return false, err
	}
	if err := f.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	return f.hasFolder(name)
}

func isLink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

// isFile counts links too.
func isFile(info fs.FileInfo) bool { return info != nil && (info.Mode().IsRegular() || isLink(info)) }
