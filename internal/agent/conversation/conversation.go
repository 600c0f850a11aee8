// Package conversation saves an agent's conversation from one sandbox's home as a tar archive, and
// restores it in the next, so that a session can be resumed.
//
// Start reading at [Pack] and [Unpack]. Both run inside a container. The host never unpacks the
// archive, and only searches it for the id of the latest conversation.
package conversation

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/changes/tarstream"
)

// conversationFolders are where Claude Code and Codex keep conversations, relative to the home.
var conversationFolders = []string{".claude/projects", ".claude/todos", ".claude/tasks", ".claude/plans", ".codex/sessions"}

// memoryPattern matches Claude Code's memory folders. They are not saved, because they are notes,
// which are copied from the host for each run.
const memoryPattern = ".claude/projects/*/memory"

// Pack writes the conversation files in home to w as a tar archive. If there are none, it writes
// nothing at all.
func Pack(w io.Writer, home string) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	archive, empty := tarstream.NewWriter(w), true
	visit := func(name string, entry fs.DirEntry, err error) error {
		if isMemory, _ := path.Match(memoryPattern, name); isMemory && err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			empty = false
			err = packFile(archive, root, name)
		}
		// The agent may still be running, and may have deleted the file.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	for _, folder := range conversationFolders {
		if info, err := root.Lstat(folder); err != nil || !info.IsDir() {
			continue
		}
		if err := fs.WalkDir(root.FS(), folder, visit); err != nil {
			return err
		}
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
// one of the conversation folders.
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
		if header.Typeflag != tar.TypeReg || !slices.ContainsFunc(conversationFolders, inFolder) {
			return fmt.Errorf("%+.200q is no part of a conversation", header.Name)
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

var (
	claudeTranscript = regexp.MustCompile(`^\.claude/projects/[^/]+/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl$`)
	claudeMessage    = regexp.MustCompile(`"type":"user"`)
)

// LatestClaudeID returns the id of the latest Claude Code conversation in an archive from [Pack], or
// "" if no conversation has a user message. The archive is untrusted and this runs on the host, so the
// result is always a well-formed UUID.
func LatestClaudeID(r io.Reader) (id string, _ error) {
	var latest time.Time
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return id, nil
		} else if err != nil {
			return "", err
		}
		match := claudeTranscript.FindStringSubmatch(header.Name)
		if match != nil && header.ModTime.After(latest) && claudeMessage.MatchReader(bufio.NewReader(archive)) {
			id, latest = match[1], header.ModTime
		}
	}
}
