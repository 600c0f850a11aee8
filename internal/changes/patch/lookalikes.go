package patch

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// maxLookalikes is more than anyone could give an informed consent to.
const maxLookalikes = 5000

// findLookalikes points out new text that looks like a secret, and makes the tree that is shown:
// it has that text masked, and none of the changes that are withheld.
func (p *part) findLookalikes(ctx context.Context, before listing, withheld map[string]bool) error {
	if p.holdsSecret {
		return nil
	}
	known := before.ids()
	var searched []change
	for _, c := range p.changes {
		if !c.now.isBlob() || withheld[c.path] {
			continue
		}
		if name := secrets.Redact(p.accepted.Redact(c.path)); c.was.mode == git.Absent && name != c.path {
			p.refuse("", "the name of "+name+" holds what looks like a secret")
			withheld[c.path] = true
		} else if !known[c.now.id] { // or else it has been moved or copied
			searched = append(searched, c)
		}
	}
	lookalikes, err := p.searchFiles(ctx, searched, withheld)
	if err != nil {
		return err
	}
	accepted, err := p.searchAccepted(ctx, withheld)
	if err != nil {
		return err
	}
	var masking []change
	found := map[string]fileSecrets{}
	for _, c := range p.changes {
		secrets := fileSecrets{lookalikes[c.path], accepted[c.path]}
		distinct := secrets.distinct()
		if withheld[c.path] || len(distinct) == 0 {
			continue
		}
		for _, m := range distinct {
			p.Secrets = append(p.Secrets, Finding{Path: c.path, Line: m.Line, Why: "it looks like " + string(m.Kind), Kind: m.Rule, Masked: m.Masked})
		}
		masking, found[c.path] = append(masking, c), secrets
	}
	replaced, err := p.maskFiles(ctx, masking, found)
	if err != nil {
		return err
	}
	if masking = slices.DeleteFunc(masking, func(c change) bool { return len(accepted[c.path]) == 0 }); len(masking) > 0 {
		if err := p.maskEarlier(ctx, masking, replaced); err != nil {
			return err
		}
	}
	for _, c := range p.changes {
		if withheld[c.path] {
			replaced[c.path] = c.was
		}
	}
	if len(replaced) > 0 {
		p.masked, err = p.scratch.with(ctx, p.to, replaced)
	}
	return err
}

type matches = iter.Seq2[secrets.Match, error]

// collectMatches returns what search finds in each file. It refuses and withholds a file that has too many.
func (p *part) collectMatches(ctx context.Context, files []change, withheld map[string]bool, search func(name string, content io.Reader) matches) (map[string][]secrets.Match, error) {
	found, total := map[string][]secrets.Match{}, 0
	err := p.scratch.eachBlob(ctx, idsOf(files, change.after), func(i int, content io.Reader) error {
		name := files[i].path
		for m, err := range search(name, content) {
			if err != nil {
				return err
			}
			if found[name], total = append(found[name], m), total+1; total > maxLookalikes {
				p.refuse(name, fmt.Sprintf("with it the changes have more than %d texts that look like secrets", maxLookalikes))
				total, withheld[name] = total-len(found[name]), true
				delete(found, name)
				break
			}
		}
		return nil
	})
	return found, err
}

// searchFiles returns each file's matches, without those that a changed file had before. So a
// dummy key among the user's own tests needs no consent when its file is edited or renamed.
func (p *part) searchFiles(ctx context.Context, files []change, withheld map[string]bool) (map[string][]secrets.Match, error) {
	found, err := p.collectMatches(ctx, files, withheld, func(name string, content io.Reader) matches {
		return secrets.Search(ctx, name, content, secrets.AndGuesses)
	})
	if err != nil || len(found) == 0 {
		return found, err
	}
	old := map[secrets.Digest]bool{}
	for _, inFile := range found {
		for _, m := range inFile {
			old[m.Digest] = false
		}
	}
	earlier := slices.DeleteFunc(slices.Clone(p.changes), func(c change) bool { return !c.was.isBlob() })
	err = p.scratch.eachBlob(ctx, idsOf(earlier, change.before), func(i int, content io.Reader) error {
		for m, err := range secrets.Search(ctx, earlier[i].path, content, secrets.AndGuesses) {
			if err != nil {
				return err
			}
			if _, wanted := old[m.Digest]; wanted && m.Line > 0 {
				old[m.Digest] = true
			}
		}
		return nil
	})
	for name := range found {
		found[name] = slices.DeleteFunc(found[name], func(m secrets.Match) bool { return old[m.Digest] })
	}
	return found, err
}

func (e entry) isBlob() bool { return e.mode != git.Absent && e.mode != git.Submodule }

func (c change) before() entry { return c.was }

func (c change) after() entry { return c.now }

func idsOf(changes []change, side func(change) entry) []string {
	ids := make([]string, len(changes))
	for i, c := range changes {
		ids[i] = side(c).id
	}
	return ids
}

func (l listing) ids() map[string]bool {
	ids := make(map[string]bool, len(l))
	for _, e := range l {
		ids[e.id] = true
	}
	return ids
}
