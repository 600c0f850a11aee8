package repo

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// What belongs to no work tree is stored as plain files: a new folder under Repos, the git
// folder of a clone in a subfolder, and the bulky parts of the agent's own.

// A plainFolder may also be a single file.
type plainFolder struct {
	place
	mention mention
}

// A mention says when the user is told of a plain folder.
type mention int

const (
	named   mention = iota
	quietly         // only if the work tree has no changes, since they have its files
	never           // it is a part of the agent's git folder
)

type plainFile struct {
	place
	info  fs.FileInfo
	owner *repository
}

func (r *repository) keepPlain(p place, m mention) { r.folders = append(r.folders, plainFolder{p, m}) }

// volumeMark is the start of the names that Sandstile itself puts in a volume.
const volumeMark = ".sandstile-"

func (c *collection) gatherPlain() error {
	if len(c.repositories) == 0 {
		return nil
	}
	children, err := os.ReadDir(c.at.Repos)
	if err != nil {
		return err
	}
	skipped := map[place]bool{}
	for _, r := range c.repositories {
		skipped[r.top] = true
		for _, name := range r.Extra {
			skipped[r.top.join(name)] = true
		}
	}
	for _, child := range children {
		if !strings.HasPrefix(child.Name(), volumeMark) {
			c.repositories[0].keepPlain(place{Path: child.Name()}, named)
		}
	}
	for _, r := range c.repositories {
		for _, f := range r.folders {
			if err := r.walkPlain(f, skipped); err != nil {
				return err
			}
		}
	}

	sizes := make([]sized, len(c.plain))
	files := map[string]plainFile{}
	for i, f := range c.plain {
		sizes[i] = sized{c.at.inSandbox(f.place), f.info.Size()}
		files[sizes[i].name] = f
	}
	_, left := fit(sizes, &c.filesRoom, math.MaxInt64)
	for _, item := range left {
		f := files[item.name]
		f.owner.leaveOut(f.place, TooLarge, item.size)
		delete(files, item.name)
	}
	c.plain = slices.DeleteFunc(c.plain, func(f plainFile) bool { return files[c.at.inSandbox(f.place)].info == nil })
	return nil
}

// walkPlain adds what it takes to skipped, so that nothing is taken twice.
func (r *repository) walkPlain(f plainFolder, skipped map[place]bool) error {
	top, count, digest := r.at.here(f.place), 0, sha256.New()
	err := filepath.WalkDir(top, func(file string, found fs.DirEntry, err error) error {
		p := f.join(filepath.ToSlash(file[len(top):]))
		var info fs.FileInfo
		if err == nil {
			info, err = found.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // the agent is still at work
		case errors.Is(err, fs.ErrPermission):
			r.leaveOut(p, Unreadable, 0)
		case err != nil:
			return err
		case skipped[p] || r.linked[p]:
			return skip(found)
		case info.Mode().IsRegular() && !canRead(file):
			r.leaveOut(p, Unreadable, info.Size())
		case strings.HasSuffix(file, ".lock") && strings.Contains(p.Path, "/.git/"): // which would stop git there for good
		case info.IsDir() || isFile(info):
			skipped[p], r.plain = true, append(r.plain, plainFile{p, info, r})
			if isFile(info) {
				fmt.Fprintln(digest, p.Path, info.Size(), info.ModTime().Unix())
				if !strings.Contains(p.Path+"/", "/.git/") {
					count++
				}
			}
		}
		return nil
	})
	if empty := sha256.Sum256(nil); f.mention != never && !slices.Equal(digest.Sum(nil), empty[:]) {
		r.header.Versions = append(r.header.Versions, version{
			Kind: Folder, Name: r.at.inSandbox(f.place), ID: fmt.Sprintf("%.20x", digest.Sum(nil)), Files: count, Included: f.mention == quietly && count == 0,
		})
	}
	return err
}
