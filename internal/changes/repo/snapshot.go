package repo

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
)

const (
	symbolic = "ref: "
	// maxSnapshot bounds the memory that one snapshot takes.
	maxSnapshot = 256 << 20
)

// errNoRepository is for a .git that this package cannot make sense of.
var errNoRepository = errors.New("it is no git folder of a known kind")

// A snapshot is the agent's git folder at one moment, without its objects. No git runs in
// that folder, since its configuration and hooks name programs.
type snapshot struct {
	refs  map[string]string  // each is an id, or symbolic and a name
	files map[string]gitFile // all the rest, by slash paths
	bulky []string           // what is stored as plain files instead, such as a submodule's git folder
}

// A gitFile is a file, a folder or a link in a git folder.
type gitFile struct {
	Mode    fs.FileMode
	Content []byte // or a link's target
	Written time.Time
}

var (
	// unwanted are the objects, the packed refs, and what only a running git has a use for.
	unwanted = regexp.MustCompile(`^(objects|packed-refs|gc\.(pid|log))$|\.lock$`)
	// bulkyFolder matches what has objects of its own.
	bulkyFolder = regexp.MustCompile(`^(worktrees/[^/]+/)?(modules|lfs|annex)$`)
	indexFile   = regexp.MustCompile(`^(worktrees/[^/]+/)?(index|sharedindex\.\w+)$`)
)

// takeSnapshot returns nil if the agent has deleted the folder.
func takeSnapshot(gitDir string) (*snapshot, error) {
	if _, err := os.Lstat(gitDir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	s := &snapshot{refs: map[string]string{}, files: map[string]gitFile{}}
	room := int64(maxSnapshot)
	err := filepath.WalkDir(gitDir, func(file string, found fs.DirEntry, err error) error {
		name := filepath.ToSlash(strings.TrimPrefix(file[len(gitDir):], string(filepath.Separator)))
		var info fs.FileInfo
		if err == nil {
			info, err = found.Info()
		}
		switch {
		case err != nil, name == "":
		case unwanted.MatchString(name):
			return skip(found)
		case bulkyFolder.MatchString(name), info.Size() > room:
			s.bulky = append(s.bulky, name)
			return skip(found)
		default:
			room -= info.Size()
			err = s.add(name, file, info)
		}
		if errors.Is(err, fs.ErrNotExist) { // the agent is still at work
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// This is read last, as git does, or a ref that is packed meanwhile would be in neither place.
	packed := filepath.Join(gitDir, "packed-refs")
	if info, err := os.Lstat(packed); err == nil && info.Size() <= maxSnapshot {
		if err := s.add("packed-refs", packed, info); err != nil {
			return nil, err
		}
	}
	if _, reftable := s.files["reftable"]; reftable || !isRefValue(s.text("HEAD")) {
		return nil, errNoRepository
	}
	s.takeRefs()
	return s, nil
}

// skip makes a walk pass over what it has found.
func skip(found fs.DirEntry) error {
	if found.IsDir() {
		return fs.SkipDir
	}
	return nil
}

func (s *snapshot) add(name, file string, info fs.FileInfo) (err error) {
	mode := info.Mode()
	f := gitFile{Mode: mode, Written: info.ModTime()}
	switch {
	case mode.IsRegular():
		f.Content, err = os.ReadFile(file)
	case mode.Type() == fs.ModeSymlink:
		var target string
		target, err = os.Readlink(file)
		f.Content = []byte(target)
	case !mode.IsDir():
		return nil
	}
	if err == nil {
		s.files[name] = f
	}
	return err
}

// takeRefs moves the refs out of the files. One that git would not understand is dropped.
func (s *snapshot) takeRefs() {
	for line := range strings.Lines(s.text("packed-refs")) {
		if id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); git.IsID(id) && isRefName(name) {
			s.refs[name] = id
		}
	}
	delete(s.files, "packed-refs")
	for name := range s.files {
		if !within(name, "refs") {
			continue
		}
		if value := s.text(name); isRefName(name) && isRefValue(value) {
			s.refs[name] = value
		}
		delete(s.files, name)
	}
}

func isRefName(name string) bool { return branchPattern.MatchString(name) && path.Clean(name) == name }

func isRefValue(value string) bool {
	target, isSymbolic := strings.CutPrefix(value, symbolic)
	return isSymbolic && isRefName(target) || git.IsID(value)
}

func (s *snapshot) text(name string) string { return strings.TrimSpace(string(s.files[name].Content)) }

// head returns the branch in full and the commit of the worktree whose files are in dir, which
// is "." for the main one. Either may be "".
func (s *snapshot) head(dir string) (branch, commit string) {
	value := s.text(path.Join(dir, "HEAD"))
	for range 5 { // as far as git follows them
		target, isSymbolic := strings.CutPrefix(value, symbolic)
		if !isSymbolic {
			break
		}
		branch, value = target, s.refs[target]
	}
	if !git.IsID(value) {
		value = ""
	}
	return branch, value
}

// linkedDirs returns the folders in which git keeps what it knows of each linked worktree.
func (s *snapshot) linkedDirs() (dirs []string) {
	for name := range s.files {
		if ok, _ := path.Match("worktrees/*/gitdir", name); ok {
			dirs = append(dirs, path.Dir(name))
		}
	}
	slices.Sort(dirs)
	return dirs
}

// stash returns the commits of its entries, the latest first.
func (s *snapshot) stash() (ids []string) {
	top := s.refs["refs/stash"]
	if !git.IsID(top) {
		return nil
	}
	for _, move := range s.reflog("logs/refs/stash") {
		ids = append(ids, move.to)
	}
	if slices.Reverse(ids); len(ids) == 0 {
		return []string{top}
	}
	return ids
}

// A move is a line of a reflog.
type move struct{ from, to, why string }

func (s *snapshot) reflog(name string) (moves []move) {
	for line := range strings.Lines(s.text(name)) {
		head, why, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(head); len(fields) > 2 && git.IsID(fields[0]) && git.IsID(fields[1]) {
			moves = append(moves, move{fields[0], fields[1], why})
		}
	}
	return moves
}

var (
	wholeID = regexp.MustCompile(`\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b`)
	// shortID matches those in the list of a cherry-pick or a rebase.
	shortID = regexp.MustCompile(`\b[0-9a-f]{4,64}\b`)
)

// mentioned returns all that may be an object's id in the files: in the reflogs, and in those
// of a merge, a rebase or whatever else is in progress.
func (s *snapshot) mentioned() []string {
	words := map[string]bool{}
	for name, f := range s.files {
		pattern := wholeID
		if strings.HasSuffix(name, "todo") {
			pattern = shortID
		}
		if !indexFile.MatchString(name) && name != "shallow" {
			maps.Copy(words, setOf(pattern.FindAllString(string(f.Content), -1)))
		}
	}
	return slices.Sorted(maps.Keys(words))
}

// writeIndex copies a worktree's index into another git folder. It keeps the file's time, as copyIndex does.
func (s *snapshot) writeIndex(dir, gitDir string) (err error) {
	for name, f := range s.files {
		if path.Dir(name) == dir && indexFile.MatchString(name) {
			file := filepath.Join(gitDir, path.Base(name))
			err = errors.Join(err, os.WriteFile(file, f.Content, 0o644), os.Chtimes(file, f.Written, f.Written))
		}
	}
	return err
}

// isLike leaves the indexes aside, which even git status writes.
func (s *snapshot) isLike(other *snapshot) bool {
	if s == nil || other == nil {
		return s == other
	}
	for name, f := range s.files {
		if !indexFile.MatchString(name) && !bytes.Equal(f.Content, other.files[name].Content) {
			return false
		}
	}
	return len(s.files) == len(other.files) && maps.Equal(s.refs, other.refs)
}
