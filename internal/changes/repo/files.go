package repo

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/tarstream"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// A hostFile says how the host's git interprets a file. The sandbox does not get the settings behind
// that, so the file is converted when it is sent.
type hostFile struct {
	indexMode      git.Mode // "" if the file is untracked
	ignoreFileMode bool     // core.filemode is off, so only the index knows whether the file is executable
	noSymlinks     bool     // core.symlinks is off, so a symlink is a regular file that contains its target
	autoCRLF       bool     // core.autocrlf has converted the file's line ends
}

// A fileList has the files to send, by their slash-separated paths in the work tree.
type fileList map[string]hostFile

// addRepository lists the tracked and untracked files of the repository in the folder subdir of workTree, which
// is "." for the top one. It includes the files of submodules and other nested repositories.
func (files fileList) addRepository(ctx context.Context, g git.Git, workTree volume.Dir, subdir string, index git.Index) error {
	untracked, err := g.ListUntracked(ctx)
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
	settings, err := g.CheckoutSettings(ctx)
	if err != nil {
		return err
	}
	var autoCRLF map[string]bool
	if value := settings["core.autocrlf"]; value != "" && value != "false" {
		autoCRLF, err = listAutoCRLF(ctx, g)
		if err != nil {
			return err
		}
	}

	for name, mode := range modes {
		fullName := path.Join(subdir, name)
		if !volume.IsWorkTreePath(fullName) {
			continue
		}
		info, err := workTree.Find(fullName)
		switch {
		case volume.IsFile(info):
			files[fullName] = hostFile{
				indexMode:      mode,
				ignoreFileMode: settings["core.filemode"] == "false" || runtime.GOOS == "windows",
				noSymlinks:     settings["core.symlinks"] == "false",
				autoCRLF:       autoCRLF[name],
			}
		case info != nil && info.IsDir():
			err = files.addNestedRepository(ctx, workTree, fullName)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addNestedRepository does nothing if subdir is not a repository, as with a submodule that is not checked out.
func (files fileList) addNestedRepository(ctx context.Context, workTree volume.Dir, subdir string) error {
	if info, err := workTree.Find(subdir + "/.git"); info == nil {
		return err
	}
	dir := filepath.Join(workTree.Name(), filepath.FromSlash(subdir))
	g := git.ReadOnly(dir).WithEnv("GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir))
	index, err := g.ListIndex(ctx)
	if err != nil {
		return fmt.Errorf("in %s: %w", subdir, err)
	}
	return files.addRepository(ctx, g, workTree, subdir, index)
}

// listAutoCRLF returns the files whose CRLF line ends git would store as LF only because of core.autocrlf.
func listAutoCRLF(ctx context.Context, g git.Git) (map[string]bool, error) {
	records, err := g.ListUntracked(ctx, "--cached", "--eol")
	converted := map[string]bool{}
	for _, record := range records {
		// The fields describe the line ends in the index (i/) and the work tree (w/), and the file's attribute.
		info, name, _ := strings.Cut(record, "\t")
		has := func(values ...string) bool {
			return slices.ContainsFunc(strings.Fields(info), func(field string) bool { return slices.Contains(values, field) })
		}
		converted[name] = has("attr/") && has("w/crlf", "w/mixed") && !has("i/crlf", "i/mixed")
	}
	return converted, err
}

// splitOffExtra returns the files at or below the --copy paths that would not be sent otherwise. An untracked file
// that --copy names directly counts as extra even if it is not ignored, and is removed from files.
func (files fileList) splitOffExtra(workTree volume.Dir, names []string) (fileList, error) {
	extra := fileList{}
	var walk func(name string) error
	walk = func(name string) error {
		if !volume.IsWorkTreePath(name) {
			return nil
		}
		info, err := workTree.Find(name)
		if _, listed := files[name]; volume.IsFile(info) && !listed {
			extra[name] = hostFile{}
		}
		if info == nil || !info.IsDir() {
			return err
		}
		dir, err := workTree.Open(name)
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
		if files[name].indexMode == "" {
			delete(files, name)
		}
		if err := walk(name); err != nil {
			return nil, err
		}
	}
	return extra, nil
}

// sendFile writes the entry for a file or a symlink. It skips a file that has been removed since it was listed.
func sendFile(out tarstream.Writer, prefix string, workTree volume.Dir, name string, host hostFile) error {
	info, err := workTree.Find(name)
	if !volume.IsFile(info) {
		return err
	}
	header := &tar.Header{Name: prefix + name, Mode: 0o644, ModTime: info.ModTime().Truncate(time.Second)}
	if volume.IsSymlink(info) || host.noSymlinks && host.indexMode == git.Symlink {
		target, err := readSymlink(workTree, name, info)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, target
		return out.WriteHeader(header)
	}
	executable := info.Mode()&0o100 != 0
	if host.ignoreFileMode {
		executable = host.indexMode == git.Executable
	}
	if executable {
		header.Mode = 0o755
	}

	file, err := workTree.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	content := io.NewSectionReader(file, 0, info.Size())
	if host.autoCRLF {
		text, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		content = io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text)))
	}
	header.Size = content.Size()
	err = out.AddEntry(header, content)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was copied; try again", name)
	}
	return err
}

// readSymlink returns the target of a real symlink, or of a regular file that git uses in place of one.
func readSymlink(workTree volume.Dir, name string, info fs.FileInfo) (string, error) {
	if volume.IsSymlink(info) {
		target, err := workTree.Readlink(name)
		return filepath.ToSlash(target), err
	}
	target, err := workTree.ReadFile(name)
	return string(target), err
}
