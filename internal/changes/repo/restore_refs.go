package repo

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
)

// findPrunedObjects returns the IDs in the saved refs and reflogs that no longer resolve, because the user has
// pruned those commits. None of the agent's work builds on them, or Send would have failed.
func (r *restorer) findPrunedObjects(ctx context.Context) (map[string]bool, error) {
	var ids []string
	for _, ref := range r.state.Refs {
		ids = append(ids, ref.Now)
	}
	for name := range r.state.Files {
		if gitdir.IsReflog(name) {
			for _, entry := range r.state.Files.Reflog(name) {
				ids = append(ids, entry.Old, entry.New)
			}
		}
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !git.IsID(id) || strings.Trim(id, "0") == "" })
	var queries []string
	for _, id := range ids {
		queries = append(queries, id+"^{}")
	}
	objects, err := r.git.Objects(ctx, queries)
	pruned := map[string]bool{}
	for i, object := range objects {
		pruned[ids[i]] = object.ID == ""
	}
	return pruned, err
}

// writeRefs writes the user's current refs, overlaid with the agent's saved ones. In the start info, it resets
// each saved ref to the value that the agent first got, so that the next collection still sees the agent's changes to it.
func (r *restorer) writeRefs(pruned map[string]bool) error {
	given := r.start.Given
	refs := maps.Clone(given)
	agentRefs, agentFolders := map[string]bool{}, map[string]bool{}
	for _, ref := range r.state.Refs {
		if pruned[ref.Now] || !gitdir.IsRefName(ref.Name) {
			continue
		}
		refs[ref.Name] = ref.Now
		if ref.Was == "" {
			delete(given, ref.Name)
		} else {
			given[ref.Name] = ref.Was
		}
		if ref.Now != "" {
			agentRefs[ref.Name] = true
			for dir := path.Dir(ref.Name); dir != "."; dir = path.Dir(dir) {
				agentFolders[dir] = true
			}
		}
	}
	// Git cannot have both of the refs fix and fix/one. In such a clash the agent's ref wins.
	clashes := func(name string) bool {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if agentRefs[dir] {
				return true
			}
		}
		return agentFolders[name]
	}

	var packedRefs []string
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		switch value := refs[name]; {
		case value == "":
			// The agent has deleted the ref.
		case !agentRefs[name] && clashes(name):
			delete(given, name)
		case git.IsID(value):
			packedRefs = append(packedRefs, value+" "+name)
		default:
			// A symbolic ref cannot be packed.
			r.state.Files[name] = gitdir.File{Mode: 0o644, Content: []byte(value + "\n")}
		}
	}
	return git.WriteLines(r.agentGitDir.Name(), "packed-refs", packedRefs...)
}

// dropPrunedEntries returns a reflog that mentions no pruned commit.
func dropPrunedEntries(reflog []byte, pruned map[string]bool) []byte {
	var out []byte
	for line := range strings.Lines(string(reflog)) {
		fields := strings.SplitN(line, " ", 3)
		if len(fields) < 3 {
			continue
		}
		oldID, newID := fields[0], fields[1]
		switch {
		case pruned[newID]:
		case pruned[oldID]:
			// The entry may be the only reference to its new commit, so just the old ID is blanked.
			out = append(out, strings.Repeat("0", len(oldID))+line[len(oldID):]...)
		default:
			out = append(out, line...)
		}
	}
	return out
}
