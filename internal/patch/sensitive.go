package patch

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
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
	pattern *regexp.Regexp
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
	{"on Windows it may be the short name of something that runs by itself", regexp.MustCompile(`(^|/)[^/.]{1,6}~\d{1,6}(\.[^/]{1,3})?(/|$)`)},
}

func anyOf(names string) *regexp.Regexp {
	patterns := strings.Fields(strings.ReplaceAll(regexp.QuoteMeta(names), `\*`, `[^/]*`))
	return regexp.MustCompile(`(^|/)(` + strings.Join(patterns, "|") + `)(/|$)`)
}

func sensitiveName(name string) (why string) {
	name = fold(name)
	for _, kind := range sensitive {
		if kind.pattern.MatchString(name) {
			return kind.why
		}
	}
	return ""
}

// findSensitive points out the changes to what runs by itself, by its name or by its place.
func (p *part) findSensitive(ctx context.Context, tree listing, l links) error {
	places, err := p.hookPlaces(ctx)
	if err != nil {
		return err
	}
	for folder := range bareRepositories(tree) {
		places[folder] = "git takes its folder for a repository, and obeys the configuration there"
	}
	whyOf := func(name string) string {
		why := sensitiveName(name)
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
	for _, c := range p.changes {
		if why := whyOf(c.path); why != "" {
			p.Sensitive = append(p.Sensitive, Finding{c.path, why})
		}
	}
	return nil
}

// hookPlaces returns the folded paths in the work tree at which this checkout has its hooks.
func (p *part) hookPlaces(ctx context.Context) (map[string]string, error) {
	hooks, err := p.reader.Path(ctx, "hooks")
	if err != nil {
		return nil, err
	}
	names := []string{hooks}
	children, _ := os.ReadDir(hooks) // it need not exist
	for _, child := range children {
		if target, err := filepath.EvalSymlinks(filepath.Join(hooks, child.Name())); err == nil {
			names = append(names, target)
		}
	}
	places := map[string]string{}
	for _, name := range names {
		if inside, err := filepath.Rel(p.source.Dir, name); err == nil && filepath.IsLocal(inside) {
			places[fold(filepath.ToSlash(inside))] = runsInGit
		}
	}
	return places, nil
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
