package collect

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// Loose files belong to no work tree, so they go into the resume state as they are. Examples are a new folder
// beside the repositories, the git folder of a clone in a subfolder, and the large parts of the agent's own git folder.

// A looseRoot is a folder, or a single file, whose content is stored as loose files.
type looseRoot struct {
	location volume.Location
	listing  listingPolicy
}

// A listingPolicy says when the user is told of a loose root.
type listingPolicy int

const (
	listAlways      listingPolicy = iota
	listIfUnchanged               // only if the work tree has no changes, which would otherwise include the root's files
	listNever                     // for a part of the agent's git folder
)

type looseFile struct {
	location volume.Location
	info     fs.FileInfo
	owner    *repository // whose header names the file if it is left out
}

func (r *repository) addLooseRoot(location volume.Location, listing listingPolicy) {
	r.looseRoots = append(r.looseRoots, looseRoot{location, listing})
}

// reservedPrefix starts the names of the files that Sandstile itself puts in a volume.
const reservedPrefix = ".sandstile-"

// collectLooseFiles lists the files below all loose roots, and beside the repositories, that fit the budget.
func (c *collector) collectLooseFiles() error {
	if len(c.repositories) == 0 {
		return nil
	}
	children, err := os.ReadDir(c.layout.Repos)
	if err != nil {
		return err
	}
	for _, child := range children {
		if !strings.HasPrefix(child.Name(), reservedPrefix) {
			c.repositories[0].addLooseRoot(volume.Location{Path: child.Name()}, listAlways)
		}
	}
	skip := map[volume.Location]bool{}
	for _, r := range c.repositories {
		skip[r.root] = true
		for _, name := range r.start.Extra {
			skip[r.root.Join(name)] = true
		}
	}
	for _, r := range c.repositories {
		for _, root := range r.looseRoots {
			if err := r.walkLooseRoot(root, skip); err != nil {
				return err
			}
		}
	}
	kept, dropped := fitBudget(c.looseFiles, func(f looseFile) int64 { return f.info.Size() }, &c.fileBudget, math.MaxInt64)
	for _, f := range dropped {
		f.owner.leaveOut(f.location, archive.TooLarge, f.info.Size())
	}
	c.looseFiles = kept
	return nil
}

// walkLooseRoot adds the files below root to the loose files, and lists root as a version. It also adds them
// to skip, so that overlapping roots store no file twice.
func (r *repository) walkLooseRoot(root looseRoot, skip map[volume.Location]bool) error {
	dir := r.layout.LocalPath(root.location)
	digest := sha256.New()
	hasFiles, filesOutsideGit := false, 0
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		location := root.location.Join(filepath.ToSlash(file[len(dir):]))
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			// The agent has just removed the file.
		case errors.Is(err, fs.ErrPermission):
			r.leaveOut(location, archive.Unreadable, 0)
		case err != nil:
			return err
		case skip[location] || r.linkedWorktrees[location]:
			return volume.SkipEntry(entry)
		case info.Mode().IsRegular() && !canRead(file):
			r.leaveOut(location, archive.Unreadable, info.Size())
		case strings.HasSuffix(file, ".lock") && strings.Contains(location.Path, "/.git/"):
			// A restored lock file would block git in that repository for good.
		case info.IsDir() || volume.IsFile(info):
			skip[location] = true
			r.looseFiles = append(r.looseFiles, looseFile{location, info, r})
			if volume.IsFile(info) {
				hasFiles = true
				fmt.Fprintln(digest, location.Path, info.Size(), info.ModTime().Unix())
				if !strings.Contains(location.Path+"/", "/.git/") {
					filesOutsideGit++
				}
			}
		}
		return nil
	})
	if hasFiles && root.listing != listNever {
		r.header.Versions = append(r.header.Versions, archive.Version{
			Kind:     archive.Folder,
			Name:     r.layout.SandboxPath(root.location),
			ID:       fmt.Sprintf("%.20x", digest.Sum(nil)),
			Files:    filesOutsideGit,
			Included: root.listing == listIfUnchanged && filesOutsideGit == 0,
		})
	}
	return err
}

// canRead returns false only if this process lacks the permission to open a file.
func canRead(name string) bool {
	file, err := os.Open(name)
	if err == nil {
		_ = file.Close()
	}
	return !errors.Is(err, fs.ErrPermission)
}
