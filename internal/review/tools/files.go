package tools

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

var errBinary = errors.New("it is a binary file")

type listInput struct {
	Path      string `json:"path,omitempty" jsonschema:"the folder; default: the repository's top"`
	Recursive bool   `json:"recursive,omitempty"`
	Paging
}

func (s *server) list(ctx context.Context, in listInput, p *page) error {
	return s.walk(ctx, in.Path, in.Recursive, func(name string, info fs.FileInfo) error {
		switch {
		case info.IsDir():
			return p.add("%s/", shown(name))
		case info.Mode().Type() == fs.ModeSymlink:
			target, _ := s.root.Readlink(name) // or it is shown without
			return p.add("%s -> %s", shown(name), shown(target))
		}
		return p.add("%s (%d bytes)", shown(name), info.Size())
	})
}

// walk visits what is in a folder, or a file itself. It follows no link that it meets.
func (s *server) walk(ctx context.Context, top string, recursive bool, visit func(string, fs.FileInfo) error) error {
	top, err := s.local(top)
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
		if err = visit(name, child); err == nil && recursive && child.IsDir() {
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
	return eachTextLine(file, func(number int, piece []byte) error { return p.add("%d\t%s", number, piece) })
}

func (s *server) open(name string) (*os.File, error) {
	if name == TaskPath && s.Task != "" {
		return os.Open(s.Task)
	}
	name, err := s.local(name)
	if err != nil {
		return nil, err
	}
	info, err := s.root.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // a pipe would never answer
		return nil, fmt.Errorf("%q is no file; list shows what is in a folder", name)
	}
	return s.root.Open(name)
}

func eachTextLine(r io.Reader, take func(number int, piece []byte) error) error {
	const sniffed = 8000 // as by git
	in := bufio.NewReaderSize(r, sniffed)
	if start, _ := in.Peek(sniffed); bytes.IndexByte(start, 0) >= 0 {
		return errBinary
	}
	return eachLine(io.MultiReader(in), take) // which would otherwise take in, with its size, for its own
}

type searchInput struct {
	Pattern string `json:"pattern" jsonschema:"a regular expression in Go's syntax; start it with (?i) to ignore letter case"`
	Path    string `json:"path,omitempty" jsonschema:"only in this folder or file"`
	Name    string `json:"name,omitempty" jsonschema:"only in files with such a name, like *.go"`
	Paging
}

func (s *server) search(ctx context.Context, in searchInput, p *page) error {
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return err
	}
	return s.walk(ctx, in.Path, true, func(name string, info fs.FileInfo) error {
		if named, err := path.Match(in.Name, path.Base(name)); err != nil || in.Name != "" && !named || !info.Mode().IsRegular() {
			return err
		}
		file, err := s.root.Open(name)
		if err != nil {
			return p.add("%s: it cannot be read", shown(name))
		}
		defer file.Close()
		err = eachTextLine(file, func(number int, piece []byte) error {
			if !pattern.Match(piece) {
				return nil
			}
			return p.add("%s:%d:%s", shown(name), number, piece)
		})
		if errors.Is(err, errBinary) {
			return nil
		}
		return err
	})
}
