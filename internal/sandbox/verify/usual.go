package verify

import (
	"path"
	"slices"
	"strings"
)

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
	// adminTokenFiles show that the filter's state folder is mounted, or the Compose file's secrets.
	adminTokenFiles = []string{
		"admin-token", "sandstile/admin-token", ".local/state/sandstile/admin-token",
		"admin_token", "secrets/admin_token", "compose/secrets/admin_token", "deploy/compose/secrets/admin_token",
	}
	// templateEndings mark files whose placeholders are made to look real.
	templateEndings = []string{".example", ".sample", ".template", ".dist"}
)

// IsUsualFile reports whether a slash path ends like one of the files that are searched for tokens.
func IsUsualFile(name string) bool {
	parts := strings.Split(name, "/")
	return !isTemplate(name) && slices.ContainsFunc(folderFiles, func(pattern string) bool {
		matched, _ := path.Match(pattern, path.Join(parts[max(0, len(parts)-1-strings.Count(pattern, "/")):]...)) // the patterns are well formed
		return matched
	})
}

func isTemplate(name string) bool { return slices.Contains(templateEndings, path.Ext(name)) }

// IsAdminToken goes by a file's name, since the token has no looks of its own.
func IsAdminToken(name string) bool { return slices.Contains(adminTokenFiles, path.Base(name)) }
