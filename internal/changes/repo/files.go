package repo

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A hostFile has what the host's git makes of a file, by settings that the sandbox will not have.
type hostFile struct {
	mode     git.Mode // in the index; "" if it is untracked
	noModes  bool     // core.filemode is off
	noLinks  bool     // core.symlinks is off, so a link is a file with its target in it
	autoCRLF bool     // core.autocrlf gave it its line ends
}

// A listing has the files of a work tree that git does not ignore, by their slash paths.
type listing map[string]hostFile

// add lists the repository in a subfolder of work, "." at first, and those inside it.
func (l listing) add(ctx context.Context, g git.Git, work folder, sub string, index []entry) error {
	untracked, err := untrackedOf(ctx, g)
	if err != nil {
		return err
	}
	modes := map[string]git.Mode{}
	for _, name := range untracked {
		modes[strings.TrimSuffix(name, "/")] = ""
	}
	for _, e := range index {
		modes[e.Path] = e.Mode
	}
	filemode, err1 := g.LookUp(ctx, "config", "--type=bool", "core.filemode")
	symlinks, err2 := g.LookUp(ctx, "config", "--type=bool", "core.symlinks")
	converted, err3 := autoCRLF(ctx, g)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}

	for name, mode := range modes {
		full := path.Join(sub, name)
		if !inWorkTree(full) {
			continue
		}
		info, err := work.find(full)
		switch {
		case isFile(info):
			l[full] = hostFile{mode, filemode == "false" || runtime.GOOS == "windows", symlinks == "false", converted[name]}
		case info != nil && info.IsDir():
			err = l.addNested(ctx, work, full)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l listing) addNested(ctx context.Context, work folder, sub string) error {
	if info, err := work.find(sub + "/.git"); info == nil {
		return err
	}
	dir := filepath.Join(work.Name(), filepath.FromSlash(sub))
	g := git.Reader(dir).With("GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir))
	index, err := entriesOf(ctx, g)
	if err != nil {
		return fmt.Errorf("in %s: %w", sub, err)
	}
	return l.add(ctx, g, work, sub, index)
}

// autoCRLF returns the files whose CRLF git would store as LF only because of core.autocrlf.
func autoCRLF(ctx context.Context, g git.Git) (map[string]bool, error) {
	setting, err := g.LookUp(ctx, "config", "--type=bool-or-str", "core.autocrlf")
	if setting == "" || setting == "false" {
		return nil, err
	}
	records, err := untrackedOf(ctx, g, "--cached", "--eol")
	converted := map[string]bool{}
	for _, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		has := func(words ...string) bool {
			return slices.ContainsFunc(strings.Fields(head), func(field string) bool { return slices.Contains(words, field) })
		}
		converted[name] = has("attr/") && has("w/crlf", "w/mixed") && !has("i/crlf", "i/mixed")
	}
	return converted, err
}

// takeExtra returns the files that only --copy brings along. An untracked file that it
// names outright is one of them even if it is not ignored, and leaves the listing.
func (l listing) takeExtra(work folder, names []string) ([]string, error) {
	extra := map[string]bool{}
	var walk func(name string) error
	walk = func(name string) error {
		if !inWorkTree(name) {
			return nil
		}
		info, err := work.find(name)
		if _, listed := l[name]; isFile(info) && !listed {
			extra[name] = true
		}
		if info == nil || !info.IsDir() {
			return err
		}
		dir, err := work.Open(name)
		if err != nil {
			return err
		}
		children, err := dir.Readdirnames(0)
		if err := errors.Join(err, dir.Close()); err != nil {
			return err
		}
		for _, child := range children {
			if err := walk(name + "/" + child); err != nil {
				return err
			}
		}
		return nil
	}
	for _, name := range names {
		if l[name].mode == "" {
			delete(l, name)
		}
		if err := walk(name); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(extra)), nil
}

// addFile sends a file or a link as an entry of that kind.
func (w archiveWriter) addFile(kind string, work folder, name string, as hostFile) error {
	info, err := work.find(name)
	if !isFile(info) {
		return err
	}
	header := &tar.Header{Name: kind + "/" + name, Mode: 0o644, ModTime: info.ModTime().Truncate(time.Second)}
	if isLink(info) || as.noLinks && as.mode == git.Symlink {
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = linkTarget(work, name, info); err != nil {
			return err
		}
		return w.WriteHeader(header)
	}
	if as.noModes && as.mode == git.Executable || !as.noModes && info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}

	file, err := work.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	content := io.NewSectionReader(file, 0, info.Size())
	if as.autoCRLF {
		text, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		content = io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text)))
	}
	header.Size = content.Size()
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	if _, err = io.CopyN(w, content, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was copied; try again", name)
	}
	return err
}

func linkTarget(work folder, name string, info fs.FileInfo) (string, error) {
	if isLink(info) {
		target, err := work.Readlink(name)
		return filepath.ToSlash(target), err
	}
	target, err := work.ReadFile(name)
	return string(target), err
}
