package pathcheck

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// These are the reasons why a file is sensitive.
const (
	runsInCI       = "CI runs it"
	runsInGit      = "git runs it as a hook"
	configuresGit  = "it changes what git does"
	runsInEditor   = "an editor or a shell runs it"
	instructsAgent = "an agent obeys it"
)

// sensitiveNames lists the files and folders that take effect without anybody running them, at any depth in a repository.
// The names are in lower case, and a star stands for any part of one name.
var sensitiveNames = []struct {
	why     string
	pattern func() *regexp.Regexp
}{
	{runsInCI, matchNames(`.github/workflows .github/actions .github/dependabot.y*ml action.y*ml .gitea/workflows .forgejo .gitlab-ci*.y*ml .gitlab/ci .circleci .buildkite
		.woodpecker* .drone.* .travis.yml .cirrus.* .semaphore .teamcity .tekton .ci jenkinsfile* *azure-pipelines* bitbucket-pipelines.yml *appveyor.yml
		cloudbuild*.y*ml buildspec*.y*ml .readthedocs.y*ml netlify.toml vercel.json renovate.json* .renovaterc*`)},
	{runsInGit, matchNames(`.githooks .git-hooks .hooks .husky .huskyrc* .lefthook* lefthook*.y*ml lefthook.toml .pre-commit-config.y*ml .overcommit.yml .lintstagedrc* lint-staged.config.*`)},
	{configuresGit, matchNames(`.gitattributes .gitconfig .lfsconfig`)},
	{runsInEditor, matchNames(`.vscode *.code-workspace .idea .run .fleet .zed .helix .devcontainer* .gitpod.y*ml .dir-locals*.el .exrc .nvimrc .nvim.lua .lazy.lua .vimrc .lvimrc
		*.sublime-project .envrc .mise* mise*.toml`)},
	{instructsAgent, matchNames(`.claude .claude.json .claude-plugin claude.md claude.local.md .mcp.json .codex .agents agents.md agents.override.md .gemini gemini.md .cursor .cursorrules
		.windsurf .windsurfrules .clinerules .continue .roo .kiro .aider* .opencode opencode.json* .github/copilot* .github/instructions .github/prompts .github/agents .github/hooks`)},
	{"on Windows it may be the short name of something that runs by itself", lazyRegexp(`(^|/)[^/.]{1,6}~\d{1,6}(\.[^/]{1,3})?(/|$)`)},
}

// lazyRegexp compiles a pattern on first use, so that a server which checks no changes does not hold it in memory.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// matchNames returns a pattern for the paths that are at or below one of the space-separated names.
func matchNames(names string) func() *regexp.Regexp {
	patterns := strings.Fields(strings.ReplaceAll(regexp.QuoteMeta(names), `\*`, `[^/]*`))
	return lazyRegexp(`(^|/)(` + strings.Join(patterns, "|") + `)(/|$)`)
}

// reasonByName returns why a path is sensitive according to sensitiveNames, or "".
func reasonByName(name string) string {
	name = Fold(name)
	for _, entry := range sensitiveNames {
		if entry.pattern().MatchString(name) {
			return entry.why
		}
	}
	return ""
}

// FindSensitive calls report for each of paths that would run, or would control a program, without the user asking for it. A path can be
// sensitive by its name, by being in the checkout's hooks folder or in a bare repository, or because a sensitive symlink leads to it.
func FindSensitive(tree *Tree, hooksDir string, paths []string, report func(path, why string)) error {
	s := sensitivity{tree: tree, locations: map[string]string{}}
	if err := s.addCheckoutLocations(hooksDir); err != nil {
		return err
	}
	s.addBareRepositories()
	s.addSymlinkTargets()
	for _, name := range paths {
		if why := s.reason(name); why != "" {
			report(name, why)
		}
	}
	return nil
}

// A sensitivity knows which paths of one tree are sensitive.
type sensitivity struct {
	tree      *Tree
	locations map[string]string // the reason for each folded path that is sensitive regardless of its name
}

// reason returns why a path is sensitive, or "".
func (s sensitivity) reason(name string) string {
	why := reasonByName(name)
	if _, isSymlink := s.tree.Symlinks[name]; isSymlink {
		// The symlink may replace a folder like .github or .gitlab, of which only some subfolders are sensitive.
		why = cmp.Or(why, reasonByName(name+"/workflows"), reasonByName(name+"/ci"))
	}
	for location := range ParentDirsAndSelf(Fold(name)) {
		why = cmp.Or(why, s.locations[location])
	}
	return why
}

// addSymlinkTargets makes the targets of sensitive symlinks sensitive too. A target may be a folder with further symlinks,
// so it repeats until nothing changes.
func (s sensitivity) addSymlinkTargets() {
	followed := map[string]bool{}
	for changed := true; changed; {
		changed = false
		for symlink := range s.tree.Symlinks {
			why := s.reason(symlink)
			if why == "" || followed[symlink] {
				continue
			}
			followed[symlink], changed = true, true
			targets, _ := s.tree.Resolve(symlink)
			for _, target := range targets {
				s.locations[Fold(target)] = why
			}
		}
	}
}

// hookNames are the hooks that git runs in a checkout, according to githooks(5).
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit pre-rebase
	post-checkout post-merge pre-push reference-transaction pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change`

// maxCheckoutDepth is how many folders and symlinks in a row are followed on disk.
const maxCheckoutDepth = 4

// addCheckoutLocations adds the paths that are sensitive only in the user's checkout: its hooks folder, and the targets of symlinks
// that git may not track. It looks for those symlinks among the hooks, and below the sensitive names in the top folder.
func (s sensitivity) addCheckoutLocations(hooksDir string) error {
	for name := range strings.FieldsSeq(hookNames) {
		s.addDiskPath(filepath.Join(hooksDir, name), runsInGit, maxCheckoutDepth)
	}
	s.addDiskPath(hooksDir, runsInGit, 0)
	children, err := os.ReadDir(s.tree.checkoutDir)
	for _, child := range children {
		if why := reasonByName(child.Name()); why != "" {
			s.addDiskPath(filepath.Join(s.tree.checkoutDir, child.Name()), why, maxCheckoutDepth)
		}
	}
	return err
}

// addDiskPath makes a file or folder sensitive if it is inside the checkout, and then follows the symlinks at or below it.
func (s sensitivity) addDiskPath(file, why string, depth int) {
	if relative, err := filepath.Rel(s.tree.checkoutDir, file); err == nil && filepath.IsLocal(relative) {
		s.locations[Fold(filepath.ToSlash(relative))] = why
	}
	if depth == 0 {
		return
	}
	// The target of a symlink need not exist yet, since the sandbox's changes may create it.
	if target, err := os.Readlink(file); err == nil {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(file)); err == nil && !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		s.addDiskPath(target, why, depth-1)
		return
	}
	children, _ := os.ReadDir(file) // This fails for anything but a folder.
	for _, child := range children {
		if !child.Type().IsRegular() {
			s.addDiskPath(filepath.Join(file, child.Name()), why, depth-1)
		}
	}
}

// addBareRepositories adds the folders that git would take for a repository, because they have a HEAD and objects.
func (s sensitivity) addBareRepositories() {
	hasHead, hasObjects := map[string]bool{}, map[string]bool{}
	for name := range s.tree.Entries {
		for location := range ParentDirsAndSelf(Fold(name)) {
			switch path.Base(location) {
			case "head":
				hasHead[path.Dir(location)] = true
			case "objects", "commondir":
				hasObjects[path.Dir(location)] = true
			}
		}
	}
	for dir := range hasHead {
		if hasObjects[dir] {
			s.locations[dir] = "git takes its folder for a repository, and obeys the configuration there"
		}
	}
}
