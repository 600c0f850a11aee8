package patch

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// searchAccepted returns where the files have a secret that the user has let into the sandbox. That
// yes did not let it out, so it counts in a copied file too, unless the same file had it as often before.
func (p *part) searchAccepted(ctx context.Context, withheld map[string]bool) (map[string][]secrets.Match, error) {
	if p.accepted == nil {
		return nil, nil
	}
	files := slices.DeleteFunc(slices.Clone(p.changes), func(c change) bool { return !c.now.isBlob() || withheld[c.path] })
	found, err := p.collectMatches(ctx, files, withheld, func(_ string, content io.Reader) matches { return p.accepted.Search(ctx, content) })
	if err != nil {
		return nil, err
	}
	files = slices.DeleteFunc(files, func(c change) bool { return !c.was.isBlob() || len(found[c.path]) == 0 })
	err = p.scratch.eachBlob(ctx, idsOf(files, change.before), func(i int, content io.Reader) error {
		name, gained := files[i].path, map[secrets.Digest]int{}
		for _, m := range found[name] {
			gained[m.Digest]++
		}
		for m, err := range p.accepted.Search(ctx, content) {
			if err != nil {
				return err
			}
			gained[m.Digest]--
		}
		found[name] = slices.DeleteFunc(found[name], func(m secrets.Match) bool { return gained[m.Digest] <= 0 })
		return nil
	})
	return found, err
}

// maskEarlier masks the accepted secrets in what those files were before. Or else the diff would show
// a secret that has stayed in its place as a removed line, beside its mask.
func (p *part) maskEarlier(ctx context.Context, files []change, masked listing) error {
	var earlier []change
	for _, c := range files {
		if c.was.isBlob() {
			earlier = append(earlier, change{path: c.path, now: c.was})
		}
	}
	found := map[string]fileSecrets{}
	err := p.scratch.eachBlob(ctx, idsOf(earlier, change.after), func(i int, content io.Reader) error {
		all, err := allOf(p.accepted.Search(ctx, content))
		found[earlier[i].path] = fileSecrets{accepted: all}
		return err
	})
	earlier = slices.DeleteFunc(earlier, func(c change) bool { return len(found[c.path].accepted) == 0 })
	if err != nil || len(earlier) == 0 {
		return err
	}
	replaced, err := p.maskFiles(ctx, earlier, found)
	if err != nil {
		return err
	}
	maps.DeleteFunc(replaced, func(name string, e entry) bool { return e == masked[name] }) // which would not be listed at all
	p.maskedFrom, err = p.scratch.with(ctx, p.from, replaced)
	return err
}

// redactFindings takes out the secrets that a finding may repeat from a file's name or its text.
func (p *part) redactFindings() {
	for _, findings := range [][]Finding{p.Refused, p.Sensitive, p.Undone} {
		for i := range findings {
			f := &findings[i]
			if p.withheld[f.Path] {
				f.Path = secrets.Redact(f.Path)
			}
			f.Path, f.Why = p.accepted.Redact(f.Path), p.accepted.Redact(f.Why)
		}
	}
	for i, name := range p.Excluded {
		p.Excluded[i] = p.accepted.Redact(name)
	}
}
