package compose

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// A Copy replaces a bind mount, a secret or a config, because no service may mount a path on the host.
// Its files are copied into the container instead.
type Copy struct {
	Source  string `json:"source,omitzero"`  // slash-separated path in the repository, free of symlinks
	Content []byte `json:"content,omitzero"` // used if Source is empty
	Target  string `json:"target"`
}

// WriteTo adds the copy to a tar archive that will be unpacked at /. The entries are readable by every
// user. Symlinks are archived as symlinks, and .git is left out. A missing Source becomes an empty
// folder, as it does in Docker.
func (c Copy) WriteTo(w *tar.Writer, repository *os.Root) error {
	name := strings.TrimPrefix(c.Target, "/")
	if c.Source == "" {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(c.Content)), ModTime: time.Now()}); err != nil {
			return err
		}
		_, err := w.Write(c.Content)
		return err
	}
	err := checkSource(repository, c.Source)
	if errors.Is(err, fs.ErrNotExist) {
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, ModTime: time.Now()})
	}
	if err == nil {
		err = archiveEntry(w, repository, c.Source, name)
	}
	if err != nil {
		return fmt.Errorf("copy %s to %s: %w", c.Source, c.Target, err)
	}
	return nil
}

// checkSource repeats the check that Load made, because the repository may have changed since the
// model was stored.
func checkSource(repository *os.Root, source string) error {
	if !fs.ValidPath(source) || isInGitFolder(source) {
		return errors.New("it is not among the repository's files")
	}
	for parent := path.Dir(source); parent != "."; parent = path.Dir(parent) {
		if info, err := repository.Lstat(parent); err == nil && !info.IsDir() {
			return fmt.Errorf("%s is no longer a folder", parent)
		}
	}
	_, err := repository.Lstat(source)
	return err
}

// archiveEntry writes the file, folder or symlink at source to the archive under name.
func archiveEntry(w *tar.Writer, repository *os.Root, source, name string) error {
	info, err := repository.Lstat(source)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: 0o755, ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case 0:
		if info.Mode()&0o111 == 0 {
			header.Mode = 0o644
		}
		header.Size = info.Size()
		return archiveFile(w, repository, source, header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return archiveFolder(w, repository, source, header)
	case fs.ModeSymlink:
		link, err := repository.Readlink(source)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(link)
		return w.WriteHeader(header)
	default: // Sockets, pipes and devices have no content to copy.
		return nil
	}
}

func archiveFile(w *tar.Writer, repository *os.Root, source string, header *tar.Header) error {
	file, err := repository.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(w, file, header.Size)
	return err
}

func archiveFolder(w *tar.Writer, repository *os.Root, source string, header *tar.Header) error {
	entries, err := fs.ReadDir(repository.FS(), source)
	if err != nil {
		return err
	}
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	for _, entry := range entries {
		if isInGitFolder(entry.Name()) {
			continue
		}
		if err := archiveEntry(w, repository, path.Join(source, entry.Name()), header.Name+entry.Name()); err != nil {
			return err
		}
	}
	return nil
}
