package changescmd

import (
	"fmt"
	"path"
	"slices"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// printNoChanges reports that a request has found no changes. It claims that for the whole session only if it is true.
func printNoChanges(c *console.Console, request patch.Request, stored api.StoredSandbox) {
	switch {
	case request.From != "" && request.Repository != "":
		c.Messagef("%s changes no file in %s.", request.From, request.Repository)
	case request.From != "":
		c.Messagef("%s changes no file.", request.From)
	case request.Repository != "" && len(stored.Plan.Repositories) > 1:
		c.Messagef("The work tree of %s has no changes.", request.Repository)
	case !stored.IsEmpty():
		c.Messagef("The work tree has no changes.")
	default:
		c.Messagef("There are no changes.")
	}
}

// PrintOtherWork lists the sandbox's work that a request does not cover, such as other branches
// and stash entries, and says how to get it. It also lists the files that could not be stored.
func PrintOtherWork(c *console.Console, request patch.Request, stored api.StoredSandbox) {
	var lines []string
	for _, other := range stored.Others {
		inOtherRepository := request.Repository != "" && other.Repository != request.Repository
		if request.From != "" || inOtherRepository {
			continue
		}
		advice := "resume brings it back"
		if other.From != "" {
			advice = "diff, apply and push take it with --from " + format.ShellWord(other.From)
		}
		lines = append(lines, describeOtherWork(other, stored)+": "+advice)
	}
	c.MessageList("There is work outside the work tree:", lines)
	PrintUnstoredFiles(c, stored)
}

func describeOtherWork(other archive.OtherWork, stored api.StoredSandbox) string {
	if len(stored.Plan.Repositories) > 1 && !path.IsAbs(other.Name) {
		return fmt.Sprintf("in %s, %s", other.Repository, other.Text)
	}
	return other.Text
}

// PrintUnstoredFiles warns of the files that could not be stored, and says how to reach the volumes that still have them.
func PrintUnstoredFiles(c *console.Console, stored api.StoredSandbox) {
	for i, file := range stored.LeftOut {
		c.Messagef("Warning: %s", file.Text)
		isLastInVolume := !slices.ContainsFunc(stored.LeftOut[i+1:], func(later archive.LeftOut) bool { return later.Volume == file.Volume })
		if file.Volume != "" && isLastInVolume {
			c.Messagef("  What is not stored stays in a volume until you discard the session: %s run --rm -it --user=0 -v %s:%s --entrypoint=sh %s",
				stored.Plan.Engine, file.Volume, sandbox.VolumeFolderOf(file.Path), format.ShellWord(stored.Plan.Settings.Image))
		}
	}
}
