// Package gitdir reads the agent's .git folder without running git in it. Git must never run there outside
// the sandbox, because the folder's configuration and hooks can name any program.
//
// Start with [Read], which returns a [Snapshot] of the folder. [State] is the form in which a
// snapshot is stored for a resume.
package gitdir

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// maxSnapshotBytes limits the memory that one snapshot takes.
const maxSnapshotBytes = 256 << 20

// ErrUnknownFormat means that a .git is not a git folder that this package understands.
var ErrUnknownFormat = errors.New("it is no git folder of a known kind")

// IsDamaged reports whether err was caused by the content of the agent's files. It was not if git
// was killed or the disk is full.
func IsDamaged(err error) bool {
	if errors.Is(err, ErrUnknownFormat) || errors.Is(err, fs.ErrPermission) {
		return true
	}
	failure, ok := errors.AsType[*git.Error](err)
	return ok && failure.Stderr != "" && !strings.Contains(failure.Stderr, "No space left")
}

// A Snapshot is the content of a git folder at one moment, without its objects.
type Snapshot struct {
	// Refs maps each ref's full name to an object ID, or to [SymbolicPrefix] followed by another ref's name.
	Refs map[string]string
	// Files has everything except refs, objects and the paths in Skipped.
	Files Files
	// Skipped lists the paths that are too large to hold in memory, such as a submodule's git folder.
	Skipped []string
}

// Files maps slash-separated paths in a git folder to their content.
type Files map[string]File

// A File is a file, a folder or a symlink. It is stored as gob, so its field names must not change.
type File struct {
	Mode    fs.FileMode
	Content []byte    // the target, for a symlink
	Written time.Time // modification time
}

var (
	// ignoredPath matches the objects, the packed refs, and the files that only a running git needs.
	ignoredPath = regexp.MustCompile(`^(objects|packed-refs|gc\.(pid|log))$|\.lock$`)
	// objectStorePath matches the folders that hold objects of their own.
	objectStorePath = regexp.MustCompile(`^(worktrees/[^/]+/)?(modules|lfs|annex)$`)
	indexPath       = regexp.MustCompile(`^(worktrees/[^/]+/)?(index|sharedindex\.\w+)$`)
)

// Read takes a snapshot of a git folder, which the agent may be changing at the same time. It returns
// nil and no error if the folder does not exist.
func Read(gitDir string) (*Snapshot, error) {
	if _, err := os.Lstat(gitDir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	s := &Snapshot{Refs: map[string]string{}, Files: Files{}}
	remaining := int64(maxSnapshotBytes)
	err := filepath.WalkDir(gitDir, func(file string, entry fs.DirEntry, err error) error {
		name := filepath.ToSlash(strings.TrimPrefix(file[len(gitDir):], string(filepath.Separator)))
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil, name == "":
		case ignoredPath.MatchString(name):
			return volume.SkipEntry(entry)
		case objectStorePath.MatchString(name), info.Size() > remaining:
			s.Skipped = append(s.Skipped, name)
			return volume.SkipEntry(entry)
		default:
			remaining -= info.Size()
			err = s.Files.load(name, file, info)
		}
		if errors.Is(err, fs.ErrNotExist) { // The agent has just removed it.
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// Like git, this reads the packed refs last. Otherwise it would miss a ref that is packed during the walk.
	packed := filepath.Join(gitDir, "packed-refs")
	if info, err := os.Lstat(packed); err == nil && info.Size() <= maxSnapshotBytes {
		if err := s.Files.load("packed-refs", packed, info); err != nil {
			return nil, err
		}
	}
	if s.Files.Has("reftable") || !isRefValue(s.Files.Text("HEAD")) {
		return nil, ErrUnknownFormat
	}
	s.extractRefs()
	return s, nil
}

// load reads one file into the map. It ignores special files, such as a named pipe, which could block.
func (files Files) load(name, file string, info fs.FileInfo) (err error) {
	var content []byte
	switch {
	case info.Mode().IsRegular():
		content, err = os.ReadFile(file)
	case volume.IsSymlink(info):
		var target string
		target, err = os.Readlink(file)
		content = []byte(target)
	case !info.IsDir():
		return nil
	}
	if err == nil {
		files[name] = File{info.Mode(), content, info.ModTime()}
	}
	return err
}

// Has reports whether a file or folder exists.
func (files Files) Has(name string) bool {
	_, ok := files[name]
	return ok
}

// Text returns a file's content without surrounding white space, or "" if the file does not exist.
func (files Files) Text(name string) string { return strings.TrimSpace(string(files[name].Content)) }

// CopyIndex writes the index of the worktree whose files are in dir into another git folder. It preserves the
// modification time, by which git knows which stat data is too recent to trust.
func (files Files) CopyIndex(dir, gitDir string) error {
	var errs []error
	for name, f := range files {
		if path.Dir(name) == dir && indexPath.MatchString(name) {
			file := filepath.Join(gitDir, path.Base(name))
			errs = append(errs, os.WriteFile(file, f.Content, 0o644), os.Chtimes(file, f.Written, f.Written))
		}
	}
	return errors.Join(errs...)
}

// LinkedWorktrees returns the folders, such as "worktrees/fix", that hold the HEAD and index of each linked worktree.
func (s *Snapshot) LinkedWorktrees() []string {
	var dirs []string
	for name := range s.Files {
		if ok, _ := path.Match("worktrees/*/gitdir", name); ok {
			dirs = append(dirs, path.Dir(name))
		}
	}
	slices.Sort(dirs)
	return dirs
}

var (
	fullID = regexp.MustCompile(`\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b`)
	// abbreviatedID matches the IDs in the to-do list of a cherry-pick or a rebase.
	abbreviatedID = regexp.MustCompile(`\b[0-9a-f]{4,64}\b`)
)

// MentionedIDs returns every word in the files that may be an object ID. That covers the reflogs,
// and the state of a merge, a rebase or any other command that is in progress.
func (s *Snapshot) MentionedIDs() []string {
	ids := map[string]bool{}
	for name, f := range s.Files {
		if indexPath.MatchString(name) || name == "shallow" {
			continue
		}
		pattern := fullID
		if strings.HasSuffix(name, "todo") {
			pattern = abbreviatedID
		}
		for _, id := range pattern.FindAllString(string(f.Content), -1) {
			ids[id] = true
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// Equal reports whether two snapshots, either of which may be nil, have the same content. It ignores
// the content of the indexes, because even git status rewrites those.
func (s *Snapshot) Equal(other *Snapshot) bool {
	if s == nil || other == nil {
		return s == other
	}
	for name, f := range s.Files {
		if !indexPath.MatchString(name) && !bytes.Equal(f.Content, other.Files[name].Content) {
			return false
		}
	}
	return len(s.Files) == len(other.Files) && maps.Equal(s.Refs, other.Refs)
}
