//go:build linux

package verify

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/token"
)

const fixFiles = "Keep the file out of the sandbox, or take the token out of it: a sandbox needs only stand-ins."

var (
	// folderFiles are looked for in every home, project and mounted folder. The names
	// alone are for a folder like .codex that is mounted under another name.
	folderFiles = []string{
		".claude.json*", ".claude/.credentials.json", ".claude/settings*.json", ".credentials.json", ".mcp.json",
		".codex/auth.json", ".codex/config.toml", "auth.json",
		".config/gh/hosts.yml", "gh/hosts.yml", "hosts.yml", ".config/hub", ".config/github-copilot/*.json",
		".git-credentials", ".config/git/credentials", "git/credentials", ".netrc",
		".gitconfig", ".config/git/config", "git/config", ".git/config", ".git/config.worktree", ".git/modules/*/config",
		".env", ".env.*", "*.env", ".envrc", ".npmrc", ".docker/config.json",
		".profile", ".bash_profile", ".bashrc", ".bash_history", ".zshenv", ".zprofile", ".zshrc", ".zsh_history", ".config/fish/config.fish",
	}
	systemFiles = []string{"etc/environment", "etc/profile", "etc/profile.d/*", "etc/bash.bashrc", "etc/gitconfig", "run/secrets/*", "run/secrets/*/*"}
	// adminTokenFiles show that the filter's state folder is mounted, or the Compose file's secrets.
	adminTokenFiles = []string{
		"admin-token", "sandstile/admin-token", ".local/state/sandstile/admin-token",
		"admin_token", "secrets/admin_token", "compose/secrets/admin_token", "deploy/compose/secrets/admin_token",
	}
	// templateEndings mark files whose placeholders are made to look real.
	templateEndings = []string{".example", ".sample", ".template", ".dist"}

	homeVariables = []string{"HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"}
	pathVariables = []string{"XDG_CONFIG_HOME", "GH_CONFIG_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "NETRC"}
)

func (s *sandbox) checkFiles(context.Context) []finding {
	findings := []finding{closed("No real-looking token is in the usual files.")}
	mounts, err := s.disk.mounts()
	if err != nil {
		findings = append(findings, unseen("the mounts", err))
	}
	homes := s.disk.distinctFiles(slices.Concat(s.namedBy(homeVariables), []string{"/root"}, s.disk.glob("/home", "*")))
	places := slices.Concat(homes, s.namedBy(pathVariables), s.projects())
	origins := map[string]string{}
	for _, m := range mounts {
		origins[m.name] = m.origin
		if m.info.IsDir() || m.info.Size() <= maxFileSize { // a larger file is a program, or data
			places = append(places, m.name)
		}
	}

	names := slices.Clone(places) // some are files themselves
	for _, pattern := range systemFiles {
		names = append(names, s.disk.glob("/", pattern)...)
	}
	for _, folder := range s.disk.distinctFiles(places) {
		for _, pattern := range slices.Concat(folderFiles, adminTokenFiles) {
			names = append(names, s.disk.glob(folder, pattern)...)
		}
	}
	reported := map[string]bool{}
	for _, name := range s.disk.distinctFiles(names) {
		if f, found := s.searchFile(name, origins[name]); found {
			findings, reported[name] = append(findings, f), true
		}
	}
	for _, home := range homes {
		name, err := inject.FindSignIn(folderFS{s.disk, home})
		switch file := path.Join(home, name); {
		case name == "" || reported[file]:
		case err != nil:
			findings = append(findings, unknown("Mend it or remove it.", "%s cannot be read as JSON, and may hold a real sign-in.", file))
		default:
			findings = append(findings, open(fixFiles, "%s holds an agent's real sign-in.", file))
		}
	}
	return findings
}

func (s *sandbox) namedBy(variables []string) (names []string) {
	for _, variable := range variables {
		if name := s.getenv(variable); path.IsAbs(name) {
			names = append(names, path.Clean(name))
		} else if name != "" {
			names = append(names, path.Join("/", s.workdir, name))
		}
	}
	return names
}

// projects returns the working folder, those above it, and the usual places of a checkout.
func (s *sandbox) projects() (folders []string) {
	for folder := path.Join("/", s.workdir); folder != "/"; folder = path.Dir(folder) {
		folders = append(folders, folder)
	}
	return slices.Concat(folders, []string{"/", "/workspace"}, s.disk.glob("/workspaces", "*"), s.disk.glob("/repos", "*"))
}

// isAdminToken goes by a file's name, since the token has no looks of its own.
func isAdminToken(name string) bool { return slices.Contains(adminTokenFiles, path.Base(name)) }

// searchFile takes the origin of a file that is mounted.
func (s *sandbox) searchFile(name, origin string) (f finding, found bool) {
	if slices.Contains(templateEndings, path.Ext(name)) {
		return finding{}, false
	}
	content, err := s.disk.read(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return finding{}, false
	case err != nil:
		return unknown("Remove it, or make it small and readable.", "Cannot search %s: %v.", name, reasonOf(err)), true
	case (isAdminToken(name) || isAdminToken(origin)) && len(content) > 0:
		return open("Mount neither the state folder nor the admin token.", "%s holds %s.", name, token.Admin), true
	}
	kind := token.In(string(content))
	return open(fixFiles, "%s holds %s.", name, kind), kind != token.None
}

// A folderFS has whole files to be read, within the limits of [disk.read].
type folderFS struct {
	disk   disk
	folder string
}

func (f folderFS) ReadFile(name string) ([]byte, error) {
	return f.disk.read(path.Join(f.folder, name))
}

func (folderFS) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }
