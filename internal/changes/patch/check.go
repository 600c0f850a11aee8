package patch

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
)

const (
	throughLink      = "it is written through a link"
	changesSubmodule = "it changes a submodule"
)

// check judges the tree that would leave, whatever patch has led to it.
func (p *part) check(ctx context.Context) (err error) {
	if p.changes, err = p.scratch.changes(ctx, p.from, p.to); err != nil {
		return err
	}
	before, errBefore := p.scratch.entries(ctx, p.from)
	after, errAfter := p.scratch.entries(ctx, p.to)
	linksBefore, errOld := p.scratch.links(ctx, before)
	linksAfter, errNew := p.scratch.links(ctx, after)
	if err := cmp.Or(errBefore, errAfter, errOld, errNew); err != nil {
		return err
	}
	linksBefore, linksAfter = linksBefore.beside(p.source.Dir, before), linksAfter.beside(p.source.Dir, before)

	linkPaths := after.folded(git.Symlink)
	for _, c := range p.changes {
		switch why := unsafeName(c.path); {
		case why != "":
			p.refuse(c.path, why)
		case c.was.mode == git.Submodule || c.now.mode == git.Submodule || modulesFile.MatchString(fold(c.path)):
			p.refuse(c.path, changesSubmodule)
		case c.now.mode != git.Absent && linkPaths.areAbove(c.path):
			p.refuse(c.path, throughLink)
		}
	}
	// One that has not changed may lead through one that has.
	for _, name := range slices.Sorted(maps.Keys(linksAfter.targets)) {
		_, wasInside := linksBefore.follow(name)
		if _, inside := linksAfter.follow(name); !inside && (wasInside || before[name] != after[name]) {
			p.refuse(name, "it is a link that may lead outside the repository, or into .git")
		}
	}
	p.refuseShadows(before, after)
	if err := p.refuseConflicts(ctx); err != nil {
		return err
	}

	if err := p.findSensitive(ctx, after, linksAfter); err != nil {
		return err
	}
	holding, err := p.findCredentials(ctx, before)
	if err != nil {
		return err
	}
	p.withheld = holding
	if err := p.findLookalikes(ctx, before, holding); err != nil {
		return err
	}
	if !p.holdsSecret {
		if err := p.findInstallSteps(ctx, before, after, linksAfter, holding); err != nil {
			return err
		}
	}
	return p.listFiles(ctx)
}

// refuseShadows finds a new link that some system takes for a folder which is there.
func (p *part) refuseShadows(before, after listing) {
	added := map[string]string{}
	for _, c := range p.changes {
		if c.now.mode == git.Symlink {
			added[fold(c.path)] = c.path
		}
	}
	for name, e := range after {
		if len(added) == 0 || before[name] != e {
			continue
		}
		for folder := range foldersOf(fold(name)) {
			if link, ok := added[folder]; ok {
				p.refuse(link, "it is a link with a folder's name on Windows or macOS, so files would be written through it")
				delete(added, folder)
			}
		}
	}
}
