package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

const maxFileSize = 64 << 20

// A Folder is an untrusted folder, opened for reading and writing. As an [fs.FS] it offers only
// regular files whose path contains no symlink.
type Folder struct {
	root  *os.Root
	owner owner
}

// OpenFolder opens dir, and creates it if it does not exist. It refuses a symlink.
func OpenFolder(dir string) (Folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Folder{}, err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return Folder{}, err
	}
	if !info.IsDir() {
		return Folder{}, fmt.Errorf("%s is a link, which a sandbox could have left: name the folder itself", dir)
	}
	root, err := os.OpenRoot(dir)
	return Folder{root, ownerOf(info)}, err
}

// Close closes the folder.
func (f Folder) Close() error { return f.root.Close() }

// Open implements [fs.FS].
func (f Folder) Open(name string) (fs.File, error) {
	for part := name; part != path.Dir(part); part = path.Dir(part) {
		if info, err := f.root.Lstat(part); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return nil, fmt.Errorf("%s is a link", part)
		}
	}
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	file, err := f.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fileError(name, "read", err)
	}
	switch info, statErr := file.Stat(); {
	case statErr != nil || !info.Mode().IsRegular():
		err = fmt.Errorf("%s is no regular file", name)
	case !f.owner.owns(info):
		err = fmt.Errorf("%s does not belong to the folder's owner", name)
	default:
		return file, nil
	}
	_ = file.Close()
	return nil, err
}

// Exists reports whether there is anything with that name, even a dangling symlink.
func (f Folder) Exists(name string) bool {
	_, err := f.root.Lstat(name)
	return err == nil
}

// ReadFile implements [fs.ReadFileFS]. It refuses a file that is larger than 64 MiB.
func (f Folder) ReadFile(name string) ([]byte, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxFileSize>>20)
	}
	return content, err
}

// Replace writes a file by renaming a new one into place, so that a reader never sees half of it and
// nothing is written through a link.
func (f Folder) Replace(name string, content []byte, mode fs.FileMode) error {
	if err := f.makeParents(name); err != nil {
		return fileError(name, "written", err)
	}
	temporary := name + "." + rand.Text()
	file, err := f.root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fileError(name, "written", err)
	}
	_, err = file.Write(content)
	err = errors.Join(err, f.owner.chown(file), file.Sync(), file.Close())
	if err == nil {
		err = f.root.Rename(temporary, name)
	}
	if err != nil {
		_ = f.root.Remove(temporary)
		return fileError(name, "written", err)
	}
	return nil
}

// makeParents creates the missing parents of name, and gives each to the folder's owner.
func (f Folder) makeParents(name string) error {
	parent := path.Dir(name)
	if _, err := f.root.Stat(parent); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := f.makeParents(parent); err != nil {
		return err
	}
	if err := f.root.Mkdir(parent, 0o700); errors.Is(err, fs.ErrExist) {
		// Another command has just created it.
		return nil
	} else if err != nil {
		return err
	}
	return f.owner.chownFolder(f.root, parent)
}

func fileError(name, verb string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s cannot be %s: %w", name, verb, err)
}
