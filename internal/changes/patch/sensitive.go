package patch

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	runsInCI     = "CI runs it"
	runsInGit    = "git runs it as a hook"
	steersGit    = "it changes what git does"
	runsInEditor = "an editor or a shell runs it"
	steersAgent  = "an agent obeys it"
)

// sensitive are the files and folders that act by themselves, at any depth. A star stands for part of a name.
var sensitive = []struct {
	why     string
	pattern func() *regexp.Regexp
}{
	{runsInCI, anyOf(`.github/workflows .github/actions .github/dependabot.y*ml action.y*ml .gitea/workflows .forgejo .gitlab-ci*.y*ml .gitlab/ci .circleci .buildkite
		.woodpecker* .drone.* .travis.yml .cirrus.* .semaphore .teamcity .tekton .ci jenkinsfile* *azure-pipelines* bitbucket-pipelines.yml *appveyor.yml
		cloudbuild*.y*ml buildspec*.y*ml .readthedocs.y*ml netlify.toml vercel.json renovate.json* .renovaterc*`)},
	{runsInGit, anyOf(`.githooks .git-hooks .hooks .husky .huskyrc* .lefthook* lefthook*.y*ml lefthook.toml .pre-commit-config.y*ml .overcommit.yml .lintstagedrc* lint-staged.config.*`)},
	{steersGit, anyOf(`.gitattributes .gitconfig .lfsconfig`)},
	{runsInEditor, anyOf(`.vscode *.code-workspace .idea .run .fleet .zed .helix .devcontainer* .gitpod.y*ml .dir-locals*.el .exrc .nvimrc .nvim.lua .lazy.lua .vimrc .lvimrc
		*.sublime-project .envrc .mise* mise*.toml`)},
	{steersAgent, anyOf(`.claude .claude.json .claude-plugin claude.md claude.local.md .mcp.json .codex .agents agents.md agents.override.md .gemini gemini.md .cursor .cursorrules
		.windsurf .windsurfrules .clinerules .continue .roo .kiro .aider* .opencode opencode.json* .github/copilot* .github/instructions .github/prompts .github/agents .github/hooks`)},
	{"on Windows it may be the short name of something that runs by itself", lazily(`(^|/)[^/.]{1,6}~\d{1,6}(\.[^/]{1,3})?(/|$)`)},
}

// lazily keeps a large pattern out of the memory of a serve that checks nothing.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func anyOf(names string) func() *regexp.Regexp {
	patterns := strings.Fields(strings.ReplaceAll(regexp.QuoteMeta(names), `\*`, `[^/]*`))
	return lazily(`(^|/)(` + strings.Join(patterns, "|") + `)(/|$)`)
}

func sensitiveName(name string) (why string) {
	name = fold(name)
	for _, kind := range sensitive {
		if kind.pattern().MatchString(name) {
			return kind.why
		}
	}
	return ""
}

// findSensitive points out the changes to what runs by itself, by its name or by its place.
func (p *part) findSensitive(ctx context.Context, tree listing, l links) error {
	places, err := p.placesInCheckout(ctx)
	if err != nil {
		return err
	}
	for folder := range bareRepositories(tree) {
		places[folder] = "git takes its folder for a repository, and obeys the configuration there"
	}
	whyOf := func(name string) string {
		why := sensitiveName(name)
		if _, isLink := l.targets[name]; isLink { // in place of a folder like .github, only some of which is sensitive
			why = cmp.Or(why, sensitiveName(name+"/workflows"), sensitiveName(name+"/ci"))
		}
		for folder := range foldersOf(fold(name) + "/") {
			if why == "" {
				why = places[folder]
			}
		}
		return why
	}
	// What a link leads to acts in its place, and may have links in turn.
	for followed, more := map[string]bool{}, true; more; {
		more = false
		for name := range l.targets {
			if why := whyOf(name); why != "" && !followed[name] {
				followed[name], more = true, true
				targets, _ := l.follow(name)
				for _, target := range targets {
					places[fold(target)] = why
				}
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(pathsIn(p.changes), p.settled...)))) {
		if why := whyOf(name); why != "" {
			p.Sensitive = append(p.Sensitive, Finding{Path: name, Why: why})
		}
	}
	return nil
}

// gitsHooks are those that git runs in a checkout, by githooks(5).
const gitsHooks = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit pre-rebase
	post-checkout post-merge pre-push reference-transaction pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change`

// placesInCheckout returns the folded paths that only this checkout makes sensitive: where it has its
// hooks, and where links lead that git may not know of. It looks for those from the top folder.
func (p *part) placesInCheckout(ctx context.Context) (map[string]string, error) {
	hooks, err := p.reader.GitPath(ctx, "hooks")
	if err != nil {
		return nil, err
	}
	places := map[string]string{}
	var add func(file, why string, depth int)
	add = func(file, why string, depth int) {
		if inside, err := filepath.Rel(p.source.Dir, file); err == nil && filepath.IsLocal(inside) {
			places[fold(filepath.ToSlash(inside))] = why
		}
		if depth == 0 {
			return
		}
		if target, err := os.Readlink(file); err == nil { // which need not exist yet
			if folder, err := filepath.EvalSymlinks(filepath.Dir(file)); err == nil && !filepath.IsAbs(target) {
				target = filepath.Join(folder, target)
			}
			add(target, why, depth-1)
			return
		}
		children, _ := os.ReadDir(file) // most are no folder
		for _, child := range children {
			if !child.Type().IsRegular() {
				add(filepath.Join(file, child.Name()), why, depth-1)
			}
		}
	}
	const depth = 4
	for name := range strings.FieldsSeq(gitsHooks) {
		add(filepath.Join(hooks, name), runsInGit, depth)
	}
	add(hooks, runsInGit, 0)
	children, err := os.ReadDir(p.source.Dir)
	for _, child := range children {
		if why := sensitiveName(child.Name()); why != "" {
			add(filepath.Join(p.source.Dir, child.Name()), why, depth)
		}
	}
	return places, err
}

// bareRepositories returns the folders in which git would not look further for one.
func bareRepositories(tree listing) pathSet {
	heads, stores := pathSet{}, pathSet{}
	for name := range tree {
		for place := range foldersOf(fold(name) + "/") {
			switch path.Base(place) {
			case "head":
				heads[path.Dir(place)] = true
			case "objects", "commondir":
				stores[path.Dir(place)] = true
			}
		}
	}
	for folder := range heads {
		if !stores[folder] {
			delete(heads, folder)
		}
	}
	return heads
}
