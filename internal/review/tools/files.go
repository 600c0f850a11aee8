package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

type listInput struct {
	Path      string `json:"path,omitempty" jsonschema:"the folder; default: the repository's top"`
	Recursive bool   `json:"recursive,omitempty"`
	Paging
}

func (s *server) list(ctx context.Context, in listInput, p *page) error {
	return s.walk(ctx, in.Path, in.Recursive, func(name string, info fs.FileInfo) error {
		switch {
		case info.IsDir():
			return p.addLine("%s/", quoteIfUnprintable(name))
		case info.Mode().Type() == fs.ModeSymlink:
			// If Readlink fails, the link is listed with an empty target.
			target, _ := s.root.Readlink(name)
			return p.addLine("%s -> %s", quoteIfUnprintable(name), quoteIfUnprintable(target))
		}
		return p.addLine("%s (%d bytes)", quoteIfUnprintable(name), info.Size())
	})
}

// walk visits the entries of a folder in sorted order, or just top if it is a file. It skips .git, and
// does not follow the symlinks that it finds.
func (s *server) walk(ctx context.Context, top string, recursive bool, visit func(string, fs.FileInfo) error) error {
	top, err := s.resolvePath(top)
	if err != nil {
		return err
	}
	if info, err := s.root.Stat(top); err != nil {
		return err
	} else if !info.IsDir() {
		return visit(top, info)
	}
	folder, err := s.root.Open(top)
	if err != nil {
		return err
	}
	children, err := folder.Readdir(0)
	if err := errors.Join(err, folder.Close(), ctx.Err()); err != nil {
		return err
	}
	slices.SortFunc(children, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	for _, child := range children {
		if isGitFolder(child.Name()) {
			continue
		}
		name := path.Join(top, child.Name())
		err := visit(name, child)
		if err == nil && recursive && child.IsDir() {
			err = s.walk(ctx, name, true, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type readInput struct {
	Path string `json:"path" jsonschema:"from the repository's top"`
	Paging
}

func (s *server) read(_ context.Context, in readInput, p *page) error {
	file, err := s.open(in.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return forEachLine(file, maxLine, func(number int, chunk []byte) error { return p.addLine("%d\t%s", number, chunk) })
}

// open opens a regular file in the repository, or the task's file.
func (s *server) open(name string) (*os.File, error) {
	if name == TaskPath && s.TaskFile != "" {
		return os.Open(s.TaskFile)
	}
	name, err := s.resolvePath(name)
	if err != nil {
		return nil, err
	}
	info, err := s.root.Stat(name)
	if err != nil {
		return nil, err
	}
	// Opening a pipe would block forever.
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is no file; list shows what is in a folder", name)
	}
	return s.root.Open(name)
}

const (
	// maxSearchLine is the longest line that is searched in one piece.
	maxSearchLine = 16 << 20
	// maxExcerpt is how many bytes of a matching line are shown.
	maxExcerpt = 400
)

type searchInput struct {
	Pattern string `json:"pattern" jsonschema:"a regular expression in Go's syntax; start it with (?i) to ignore letter case"`
	Path    string `json:"path,omitempty" jsonschema:"only in this folder or file"`
	Name    string `json:"name,omitempty" jsonschema:"only in files with such a name, like *.go or docs/*.md"`
	Paging
}

func (s *server) search(ctx context.Context, in searchInput, p *page) error {
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return err
	}
	return s.walk(ctx, in.Path, true, func(name string, info fs.FileInfo) error {
		part := path.Base(name)
		if strings.Contains(in.Name, "/") {
			part = name
		}
		matched, err := path.Match(in.Name, part)
		if err != nil {
			return err
		}
		if in.Name != "" && !matched || !info.Mode().IsRegular() {
			return nil
		}
		file, err := s.root.Open(name)
		if err != nil {
			return p.addLine("%s: it cannot be read", quoteIfUnprintable(name))
		}
		defer file.Close()
		return forEachLine(file, int(min(info.Size()+1, maxSearchLine)), func(number int, line []byte) error {
			match := pattern.FindIndex(line)
			if match == nil {
				return nil
			}
			start := max(0, match[0]-maxExcerpt/2)
			return p.addLine("%s:%d:%s", quoteIfUnprintable(name), number, line[start:min(len(line), start+maxExcerpt)])
		})
	})
}
