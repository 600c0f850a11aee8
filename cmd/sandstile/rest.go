package main

import (
	"fmt"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
)

func addFromFlag(cmd *cobra.Command, from *string) {
	cmd.Flags().StringVar(from, "from", "", "take the work on this `branch`, or in a stash entry like stash@{0}, in place of the work tree's")
	cmd.Args = cobra.MatchAll(cmd.Args, notBlank("from"))
}

// sayNoChanges is for a request that has found none. It claims that of the whole session only if it is so.
func sayNoChanges(request patch.Request, kept api.KeptSandbox) {
	switch {
	case request.From != "":
		say("%s changes no file%s.", request.From, map[bool]string{true: " in " + request.Repository}[request.Repository != ""])
	case request.Repository != "" && len(kept.Plan.Repositories) > 1:
		say("The work tree of %s has no changes.", request.Repository)
	case !kept.IsEmpty():
		say("The work tree has no changes.")
	default:
		say("There are no changes.")
	}
}

// sayRest names the work that a request does not take, and says how to get it.
func sayRest(request patch.Request, kept api.KeptSandbox) {
	others := slices.DeleteFunc(slices.Clone(kept.Others), func(other repo.Other) bool {
		return request.From != "" || request.Repository != "" && other.Repository != request.Repository
	})
	if len(others) > 0 {
		say("There is work outside the work tree:")
	}
	for _, other := range others {
		way := "resume brings it back"
		if other.From != "" {
			way = "diff, apply and push take it with --from " + shellWord(other.From)
		}
		say("  %s: %s", describeOther(other, kept), way)
	}
	sayLeftOut(kept)
}

func describeOther(other repo.Other, kept api.KeptSandbox) string {
	if len(kept.Plan.Repositories) > 1 && !path.IsAbs(other.Name) {
		return fmt.Sprintf("in %s, %s", other.Repository, other.Text)
	}
	return other.Text
}

// sayLeftOut names the files that could not be stored, and the volumes that have them.
func sayLeftOut(kept api.KeptSandbox) {
	for i, left := range kept.LeftOut {
		say("Warning: %s", left.Text)
		isLastOfVolume := !slices.ContainsFunc(kept.LeftOut[i+1:], func(next repo.LeftOut) bool { return next.Volume == left.Volume })
		if left.Volume != "" && isLastOfVolume {
			say("  What is not stored stays in a volume until you discard the session: %s run --rm -it --user=0 -v %s:%s --entrypoint=sh %s",
				kept.Plan.Engine, left.Volume, sandbox.FolderOf(left.Path), shellWord(kept.Plan.Settings.Image))
		}
	}
}
