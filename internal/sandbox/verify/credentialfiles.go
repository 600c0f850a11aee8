package verify

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/internal/agent"
)

var (
	// otherFiles are the patterns of credentialFiles that are in no agent's entry.
	// The bare file names cover an agent's folder that is mounted under another name.
	otherFiles = []string{
		".credentials.json", ".mcp.json", "auth.json",
		".config/gh/hosts.yml", "gh/hosts.yml", "hosts.yml", ".config/hub", ".config/github-copilot/*.json",
		".git-credentials", ".config/git/credentials", "git/credentials", ".netrc",
		".gitconfig", ".config/git/config", "git/config", ".git/config", ".git/config.worktree", ".git/modules/*/config",
		".env", ".env.*", "*.env", ".envrc", ".npmrc", ".docker/config.json",
		".profile", ".bash_profile", ".bashrc", ".bash_history", ".zshenv", ".zprofile", ".zshrc", ".zsh_history", ".config/fish/config.fish",
	}
	// adminTokenFiles are present if the filter's state folder or the Compose file's secrets are
	// mounted.
	adminTokenFiles = []string{
		"admin-token", "sandstile/admin-token", ".local/state/sandstile/admin-token",
		"admin_token", "secrets/admin_token", "compose/secrets/admin_token", "deploy/compose/secrets/admin_token",
	}
	// templateExtensions mark files whose placeholders are made to look like real tokens.
	templateExtensions = []string{".example", ".sample", ".template", ".dist"}
)

// credentialFiles returns the patterns that are searched in every home, project and mounted folder.
var credentialFiles = sync.OnceValue(func() (patterns []string) {
	for _, d := range agent.Builtin() {
		patterns = append(patterns, d.SecretFiles...)
	}
	return append(patterns, otherFiles...)
})

// IsCredentialFile reports whether a slash-separated path names one of the files that are searched for
// tokens.
func IsCredentialFile(name string) bool {
	parts := strings.Split(name, "/")
	return !isTemplate(name) && slices.ContainsFunc(credentialFiles(), func(pattern string) bool {
		// The pattern is matched against as many trailing elements as it has itself.
		tail := parts[max(0, len(parts)-1-strings.Count(pattern, "/")):]
		matched, _ := path.Match(pattern, path.Join(tail...))
		return matched
	})
}

func isTemplate(name string) bool { return slices.Contains(templateExtensions, path.Ext(name)) }

// IsAdminTokenFile reports whether a file has the name of the admin token's file. The token itself has no
// recognisable format.
func IsAdminTokenFile(name string) bool { return slices.Contains(adminTokenFiles, path.Base(name)) }
