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

// A folder is an [fs.FS] of the regular files in it that no link leads to.
type folder struct {
	root  *os.Root
	owner owner
}

func openFolder(dir string) (folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return folder{}, err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return folder{}, err
	}
	if !info.IsDir() {
		return folder{}, fmt.Errorf("%s is a link, which a sandbox could have left: name the folder itself", dir)
	}
	root, err := os.OpenRoot(dir)
	return folder{root, ownerOf(info)}, err
}

func (f folder) Open(name string) (fs.File, error) {
	for part := name; part != path.Dir(part); part = path.Dir(part) {
		if info, err := f.root.Lstat(part); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return nil, fmt.Errorf("%s is a link", part)
		}
	}
	file, err := f.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe would wait for a writer
	if err != nil {
		return nil, fileError(name, "read", err)
	}
	switch info, statErr := file.Stat(); {
	case statErr != nil || !info.Mode().IsRegular():
		err = fmt.Errorf("%s is no regular file", name)
	case !f.owner.has(info):
		err = fmt.Errorf("%s does not belong to the folder's owner", name)
	default:
		return file, nil
	}
	_ = file.Close()
	return nil, err
}

// has reports whether there is anything by that name, a link included.
func (f folder) has(name string) bool {
	_, err := f.root.Lstat(name)
	return err == nil
}

// ReadFile implements [fs.ReadFileFS].
func (f folder) ReadFile(name string) ([]byte, error) {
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

// replace puts a new file in name's place, so that a reader never sees half of
// it, and nothing is written through a link.
func (f folder) replace(name string, content []byte) error {
	return f.replaceWithMode(name, content, 0o600)
}

func (f folder) replaceWithMode(name string, content []byte, mode fs.FileMode) error {
	if err := f.makeParents(name); err != nil {
		return fileError(name, "written", err)
	}
	temporary := name + "." + rand.Text()
	file, err := f.root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fileError(name, "written", err)
	}
	_, err = file.Write(content)
	if err = errors.Join(err, f.owner.take(file), file.Sync(), file.Close()); err == nil {
		err = f.root.Rename(temporary, name)
	}
	if err != nil {
		_ = f.root.Remove(temporary)
		return fileError(name, "written", err)
	}
	return nil
}

func (f folder) makeParents(name string) error {
	parent := path.Dir(name)
	if _, err := f.root.Stat(parent); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := f.makeParents(parent); err != nil {
		return err
	}
	if err := f.root.Mkdir(parent, 0o700); errors.Is(err, fs.ErrExist) {
		return nil // another command has just made it
	} else if err != nil {
		return err
	}
	return f.owner.takeFolder(f.root, parent)
}

func fileError(name, verb string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s cannot be %s: %w", name, verb, err)
}
