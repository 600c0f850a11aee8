package repo

import (
	"archive/tar"
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Send writes sources for [Plant]. For a resume, kept is what [Collect] wrote; else it is nil.
// After an error, what was written has no end mark, and Plant fails on it.
func Send(ctx context.Context, w io.Writer, sources []Source, kept io.Reader) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	archive := archiveWriter{tar.NewWriter(buffer)}
	send := func(source Source, from *record) error {
		if err := sendOne(ctx, archive, source, from); err != nil {
			return fmt.Errorf("copying %s: %w", source.Dir, err)
		}
		return nil
	}

	left := slices.Clone(sources)
	if kept != nil {
		for from, err := range records(kept) {
			if err != nil {
				return err
			}
			if from.state != nil {
				if err := archive.addState(from.state); err != nil {
					return err
				}
				continue
			}
			i := slices.IndexFunc(left, func(s Source) bool { return s.Name == from.Name })
			if i < 0 {
				return fmt.Errorf("the kept changes are for %s, which is not one of the session's repositories", from.Name)
			}
			if err := send(left[i], &from); err != nil {
				return err
			}
			left = slices.Delete(left, i, i+1)
		}
	}
	for _, source := range left {
		if kept != nil {
			return fmt.Errorf("the kept changes have nothing for %s", source.Name)
		}
		if err := send(source, source.Fix.beginning()); err != nil {
			return err
		}
	}

	if err := archive.mark(endEntry); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return buffer.Flush()
}

// beginning returns what would be kept of a sandbox that has just started from f, or nil if f is.
func (f *Fix) beginning() *record {
	if f == nil {
		return nil
	}
	return &record{header: header{origin: origin{Branch: git.BranchPrefix + f.Branch, Base: f.Head}}, sections: []*section{{}, {}}}
}

func sendOne(ctx context.Context, w archiveWriter, source Source, kept *record) error {
	work, err := openFolder(source.Dir)
	if err != nil {
		return err
	}
	defer work.Close()
	g := git.Reader(source.Dir)

	index, err := entriesOf(ctx, g)
	if err != nil {
		return err
	}
	files := listing{}
	if kept == nil || len(source.Extra) > 0 {
		if err := files.add(ctx, g, work, ".", index); err != nil {
			return err
		}
	}
	extra, err := files.takeExtra(work, source.Extra)
	if err != nil {
		return err
	}
	m, err := describe(ctx, g, source.Name)
	if err != nil {
		return err
	}
	if kept != nil {
		err = m.restoreHead(ctx, g, kept.header)
	} else if err = m.takeHead(ctx, g); err == nil {
		err = m.takeIndex(ctx, g, work, index)
	}
	if err != nil {
		return err
	}

	if err := w.addManifest(m); err != nil {
		return err
	}
	if err := w.addPieces(packEntry, func(pack io.Writer) error { return writePack(ctx, pack, g, m) }); err != nil {
		return err
	}
	if kept != nil {
		err = w.addPatches(kept)
	} else {
		err = w.addFiles(ctx, fileEntry, work, slices.Sorted(maps.Keys(files)), files)
	}
	if err != nil {
		return err
	}
	if err := w.addFiles(ctx, extraEntry, work, extra, nil); err != nil {
		return err
	}
	return w.mark(doneEntry)
}

func (m *manifest) takeIndex(ctx context.Context, g git.Git, work folder, index []entry) error {
	for i, e := range index {
		info, err := work.find(e.Path)
		if err != nil {
			return err
		}
		index[i].Absent = info == nil
	}
	m.Index = index
	return markIntended(ctx, g, index)
}

func (w archiveWriter) addPatches(kept *record) error {
	if err := w.add(startEntry, kept.StartSize, kept.sections[0]); err != nil {
		return err
	}
	return w.add(changesEntry, kept.Size, kept.sections[1])
}

// addState passes the agent's git folders on as they are: the host never looks into them.
func (w archiveWriter) addState(state io.Reader) error {
	if err := w.mark(stateEntry); err != nil {
		return err
	}
	return w.addPieces(stateEntry, func(pieces io.Writer) error {
		_, err := io.Copy(pieces, state)
		return err
	})
}

func (w archiveWriter) addFiles(ctx context.Context, kind string, work folder, names []string, as listing) error {
	for _, name := range names {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := w.addFile(kind, work, name, as[name]); err != nil {
			return err
		}
	}
	return nil
}
