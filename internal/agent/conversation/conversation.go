// Package conversation saves an agent's conversation from one sandbox's home as a tar archive, and
// restores it in the next, so that a session can be resumed.
//
// Start reading at [Pack] and [Unpack]. Both run inside a container. The host never unpacks the
// archive, and only searches it for the id of the latest conversation.
package conversation

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/sandstile/sandstile/internal/changes/tarstream"
)

// Pack writes the conversation files in home to w as a tar archive. If there are none, it writes
// nothing at all.
func Pack(w io.Writer, home string, paths Paths) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	archive, empty := tarstream.NewWriter(w), true
	visit := func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && !paths.mayHaveFilesIn(name) {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() && paths.hasPlainFile(name) {
			empty = false
			err = packFile(archive, root, name)
		}
		// The agent may still be running, and may have deleted the file.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	// The walk follows no symlink.
	if err := fs.WalkDir(root.FS(), ".", visit); err != nil {
		return err
	}
	for _, database := range paths.Databases {
		found, err := packDatabase(archive, root, database)
		if err != nil {
			return err
		}
		empty = empty && !found
	}
	if empty {
		return nil
	}
	return archive.Close()
}

func packFile(archive tarstream.Writer, root *os.Root, name string) error {
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// The exact modification time is kept, because agents use it to find the latest conversation.
	header := &tar.Header{Name: name, Size: info.Size(), Mode: 0o600, ModTime: info.ModTime(), Format: tar.FormatPAX}
	return archive.AddEntry(header, file)
}

// Unpack extracts an archive from [Pack] into home. It refuses any entry that is not a regular file in
// one of the included paths, and skips the excluded ones.
func Unpack(r io.Reader, home string, paths Paths) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		isIncluded := header.Name == path.Clean(header.Name) && (covers(paths.Include, header.Name) || paths.isDatabase(header.Name))
		if header.Typeflag != tar.TypeReg || !isIncluded {
			return fmt.Errorf("%+.200q is no part of a conversation", header.Name)
		}
		if !paths.has(header.Name) {
			continue
		}
		if err := unpackFile(root, header, archive); err != nil {
			return err
		}
	}
}

func unpackFile(root *os.Root, header *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(header.Name), 0o700); err != nil {
		return err
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), root.Chtimes(header.Name, header.ModTime, header.ModTime))
}
