package repo

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/tarstream"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// Send writes a tar in which each repository has these entries, in this order.
const (
	manifestEntry = "manifest"      // a manifest, as gob
	packEntry     = "pack"          // a stream with the objects
	startEntry    = "start.patch"   // only with manifest.FromPatches
	changesEntry  = "changes.patch" // only with manifest.FromPatches
	filePrefix    = "file/"         // followed by a path in the work tree; only without manifest.FromPatches
	extraPrefix   = "extra/"        // followed by the path of a file from --copy
	doneEntry     = "done"
)

// These entries follow the last repository.
const (
	stateEntry = "state" // for a resume, a marker and then a stream with the resume state
	endEntry   = "end"
)

// Send writes the sources to w, for [Receive] to read. For a resume, saved is the archive of the earlier sandbox's
// work, and otherwise it is nil. After an error the output lacks its end marker, so Receive fails on it.
func Send(ctx context.Context, w io.Writer, sources []Source, saved io.Reader) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	out := tarstream.NewWriter(buffer)
	var err error
	if saved == nil {
		err = sendNew(ctx, out, sources)
	} else {
		err = sendResumed(ctx, out, sources, saved)
	}
	if err != nil {
		return err
	}
	return cmp.Or(out.AddMarker(endEntry), out.Close(), buffer.Flush())
}

func sendNew(ctx context.Context, out tarstream.Writer, sources []Source) error {
	for _, source := range sources {
		var record *archive.Record
		if fix := source.Fix; fix != nil {
			// A fix starts like the resume of a sandbox that began at the fetched head and has changed nothing.
			empty := strings.NewReader("")
			record = &archive.Record{Patches: []io.Reader{empty, empty}}
			record.Branch, record.Base = git.BranchPrefix+fix.Branch, fix.Head
		}
		if err := sendRepository(ctx, out, source, record); err != nil {
			return fmt.Errorf("copying %s: %w", source.Dir, err)
		}
	}
	return nil
}

func sendResumed(ctx context.Context, out tarstream.Writer, sources []Source, saved io.Reader) error {
	unsent := slices.Clone(sources)
	for record, err := range archive.Records(saved) {
		if err != nil {
			return err
		}
		if record.State != nil {
			// The host passes the agent's git folders on without looking into them.
			if err := cmp.Or(out.AddMarker(stateEntry), out.CopyStream(stateEntry, record.State)); err != nil {
				return err
			}
			continue
		}
		i := slices.IndexFunc(unsent, func(s Source) bool { return s.Name == record.Name })
		if i < 0 {
			return fmt.Errorf("the kept changes are for %s, which is not one of the session's repositories", record.Name)
		}
		if err := sendRepository(ctx, out, unsent[i], &record); err != nil {
			return fmt.Errorf("copying %s: %w", unsent[i].Dir, err)
		}
		unsent = slices.Delete(unsent, i, i+1)
	}
	if len(unsent) > 0 {
		return fmt.Errorf("the kept changes have nothing for %s", unsent[0].Name)
	}
	return nil
}

// sendRepository writes the entries of one repository. If saved is nil, the copy gets the user's
// current files. Otherwise it gets the patches in saved.
func sendRepository(ctx context.Context, out tarstream.Writer, source Source, saved *archive.Record) error {
	workTree, err := volume.OpenDir(source.Dir)
	if err != nil {
		return err
	}
	defer workTree.Close()
	g := git.ReadOnly(source.Dir)

	index, err := g.ListIndex(ctx)
	if err != nil {
		return err
	}
	files := fileList{}
	if saved == nil || len(source.Extra) > 0 {
		if err := files.addRepository(ctx, g, workTree, ".", index); err != nil {
			return err
		}
	}
	extra, err := files.splitOffExtra(workTree, source.Extra)
	if err != nil {
		return err
	}
	m, err := readManifest(ctx, g, source.Name)
	if err != nil {
		return err
	}
	if saved == nil {
		err = m.startFromWorkTree(ctx, g, workTree, index)
	} else {
		err = m.startFromArchive(ctx, g, saved.Header)
	}
	if err != nil {
		return err
	}

	if err := out.AddGob(manifestEntry, m); err != nil {
		return err
	}
	if err := out.AddStream(packEntry, func(w io.Writer) error { return writePack(ctx, w, g, m) }); err != nil {
		return err
	}
	if saved == nil {
		err = sendFiles(ctx, out, filePrefix, workTree, files)
	} else {
		err = cmp.Or(out.Add(startEntry, saved.StartSize, saved.Patches[0]), out.Add(changesEntry, saved.Size, saved.Patches[1]))
	}
	if err != nil {
		return err
	}
	if err := sendFiles(ctx, out, extraPrefix, workTree, extra); err != nil {
		return err
	}
	return out.AddMarker(doneEntry)
}

func sendFiles(ctx context.Context, out tarstream.Writer, prefix string, workTree volume.Dir, files fileList) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := sendFile(out, prefix, workTree, name, files[name]); err != nil {
			return err
		}
	}
	return nil
}

// writePack writes a pack with the history and the staged files.
func writePack(ctx context.Context, w io.Writer, g git.Git, m manifest) error {
	roots := m.tips()
	for _, e := range m.Index {
		if e.Mode != git.Submodule && !e.Intended {
			roots = append(roots, e.ID)
		}
	}
	packObjects := []string{"pack-objects", "--quiet", "--stdout", "--delta-base-offset"}
	partialCloneKeys, err := g.Lookup(ctx, "config", "--name-only", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`)
	if err != nil {
		return err
	}
	if partialCloneKeys == "" {
		return g.Run(ctx, git.Lines(roots), w, append(packObjects, "--revs")...)
	}

	// A partial clone may lack old objects, but it must have all of the base.
	if m.Base != "" {
		objects, err := g.Output(ctx, nil, "rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", m.Base)
		if err != nil {
			return err
		}
		if strings.Contains(objects, "?") {
			return errors.New("it is a partial clone that lacks files of the commit to start from; fetch them, as git sparse-checkout disable does")
		}
	}
	// Unlike pack-objects, rev-list can skip a missing tree.
	objects, err := g.Output(ctx, git.Lines(roots), "rev-list", "--objects", "--missing=allow-any", "--stdin")
	if err != nil {
		return err
	}
	return g.Run(ctx, strings.NewReader(objects), w, packObjects...)
}
