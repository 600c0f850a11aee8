package repo

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
)

// unpack writes the rest of a repository's entries, but for those to skip, and returns their paths.
func (p *planting) unpack(r archiveReader, skip map[string]bool) (files, extra []string, err error) {
	for {
		header, err := r.next()
		if err != nil {
			return nil, nil, err
		}
		if header.Name == doneEntry {
			return files, extra, nil
		}
		kind, name, _ := strings.Cut(header.Name, "/")
		if kind != fileEntry && kind != extraEntry || !inWorkTree(name) {
			return nil, nil, fmt.Errorf("the copy has %q in place of a file", header.Name)
		}
		if skip[name] {
			continue
		}
		switch err := p.work.create(name, header, r); {
		case p.FromPatches && errors.Is(err, os.ErrExist): // the agent's work comes before an Extra file
		case err != nil:
			return nil, nil, err
		case kind == extraEntry:
			extra = append(extra, name)
		default:
			files = append(files, name)
		}
	}
}

// create fails with os.ErrExist if something is in the way.
func (f folder) create(name string, header *tar.Header, content io.Reader) error {
	switch ok, err := f.makeFolder(path.Dir(name)); {
	case err != nil:
		return err
	case !ok:
		return &os.PathError{Op: "mkdir", Path: path.Dir(name), Err: os.ErrExist}
	case header.Typeflag == tar.TypeSymlink:
		return f.Symlink(header.Linkname, name)
	}
	file, err := f.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), f.Chtimes(name, header.ModTime, header.ModTime))
}
