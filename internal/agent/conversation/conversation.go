// Package conversation takes an agent's conversation out of a sandbox's home, and puts it
// into the next. Both happen inside a container, and the host only looks for the id of the latest.
package conversation

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// folders are where Claude Code and Codex keep conversations, under a home.
var folders = []string{".claude/projects", ".claude/todos", ".claude/tasks", ".claude/plans", ".codex/sessions"}

// memories are notes, which come from the host each time if they are ticked.
const memories = ".claude/projects/*/memory"

// Pack writes the conversation in home. With none, it writes nothing.
func Pack(w io.Writer, home string) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	archive, empty := tar.NewWriter(w), true
	for _, folder := range folders {
		if info, err := root.Lstat(folder); err != nil || !info.IsDir() {
			continue
		}
		if err := fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error {
			if memory, _ := path.Match(memories, name); memory && err == nil && entry.IsDir() {
				return fs.SkipDir
			}
			if err == nil && entry.Type().IsRegular() {
				empty, err = false, add(archive, root, name)
			}
			if errors.Is(err, fs.ErrNotExist) { // the agent is still at work
				return nil
			}
			return err
		}); err != nil {
			return err
		}
	}
	if empty {
		return nil
	}
	return archive.Close()
}

func add(archive *tar.Writer, root *os.Root, name string) error {
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// An agent goes by the times to find the latest conversation.
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: 0o600, ModTime: info.ModTime(), Format: tar.FormatPAX}); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, info.Size())
	return err
}

// Unpack puts what Pack wrote into home.
func Unpack(r io.Reader, home string) error {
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
		inFolder := func(folder string) bool { return strings.HasPrefix(path.Clean(header.Name), folder+"/") }
		if header.Typeflag != tar.TypeReg || !slices.ContainsFunc(folders, inFolder) {
			return fmt.Errorf("%+.200q is no part of a conversation", header.Name)
		}
		if err := put(root, header, archive); err != nil {
			return err
		}
	}
}

func put(root *os.Root, header *tar.Header, content io.Reader) error {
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
