package volume

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// A Dir is a work tree or a volume, seen as git sees it: no path leads through a symlink, not even
// through one that stays inside the folder. Names are slash-separated.
type Dir struct {
	*os.Root
	folders map[string]bool // paths that are known to be real folders
}

// OpenDir opens a folder. The caller must close it.
func OpenDir(name string) (Dir, error) {
	root, err := os.OpenRoot(name)
	return Dir{root, map[string]bool{".": true}}, err
}

// Find is like Lstat, but returns nil and no error if name does not exist or lies beyond a symlink.
func (d Dir) Find(name string) (fs.FileInfo, error) {
	if ok, err := d.HasFolder(path.Dir(name)); !ok {
		return nil, err
	}
	info, err := d.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// HasFolder reports whether name and all of its parents are real folders.
func (d Dir) HasFolder(name string) (bool, error) {
	if d.folders[name] {
		return true, nil
	}
	info, err := d.Find(name)
	if info == nil || !info.IsDir() {
		return false, err
	}
	d.folders[name] = true
	return true, nil
}

// VisitedFolders returns the sorted paths of the folders that earlier calls have passed through, including ".".
func (d Dir) VisitedFolders() []string { return slices.Sorted(maps.Keys(d.folders)) }

// PartitionFiles divides names into those that are files which git could store, and all others.
func (d Dir) PartitionFiles(names []string) (present, absent []string, _ error) {
	for _, name := range names {
		if !IsWorkTreePath(name) {
			absent = append(absent, name)
			continue
		}
		info, err := d.Find(name)
		switch {
		case err != nil:
			return nil, nil, err
		case IsFile(info):
			present = append(present, name)
		default:
			absent = append(absent, name)
		}
	}
	return present, absent, nil
}

// MakeFolder creates a folder and its parents. It returns false if a file or a symlink is in the way.
func (d Dir) MakeFolder(name string) (bool, error) {
	if d.folders[name] {
		return true, nil
	}
	if ok, err := d.MakeFolder(path.Dir(name)); !ok {
		return false, err
	}
	if err := d.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	return d.HasFolder(name)
}

// Extract creates the file or symlink of a tar entry. It fails with [fs.ErrExist] if anything is in the way.
func (d Dir) Extract(name string, header *tar.Header, content io.Reader) error {
	switch ok, err := d.MakeFolder(path.Dir(name)); {
	case err != nil:
		return err
	case !ok:
		return &fs.PathError{Op: "mkdir", Path: path.Dir(name), Err: fs.ErrExist}
	case header.Typeflag == tar.TypeSymlink:
		return d.Symlink(header.Linkname, name)
	}
	file, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), d.Chtimes(name, header.ModTime, header.ModTime))
}

// IsSymlink reports whether info describes a symlink.
func IsSymlink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

// IsFile reports whether info describes something that git can store, which is a regular file or a symlink. Info may be nil.
func IsFile(info fs.FileInfo) bool {
	return info != nil && (info.Mode().IsRegular() || IsSymlink(info))
}

// IsWorkTreePath reports whether a slash-separated path stays inside its folder and outside every .git.
// Unlike [fs.ValidPath], it accepts names that are not UTF-8.
func IsWorkTreePath(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." || strings.EqualFold(part, ".git") {
			return false
		}
	}
	return true
}

// IsWithin reports whether the slash-separated path name is parent itself or below it.
func IsWithin(name, parent string) bool { return name == parent || strings.HasPrefix(name, parent+"/") }

// SkipEntry returns the value with which a [fs.WalkDirFunc] skips an entry and everything below it.
func SkipEntry(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}
