package signin

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/cli/command"
)

const (
	anthropicTerms = "Anthropic's terms limit what other software may do with a subscription's tokens. Check them first. An API key is the documented way."
	openAITerms    = "Check OpenAI's terms before you use a subscription through other software."
)

// A method is one way to sign in that the user can choose. It has either a source or a secret to paste.
type method struct {
	label   string
	profile string
	source  inject.Source
	paste   string // what the user is asked to paste, such as "key"
	terms   string // a notice about the provider's terms, for a subscription
}

// availableMethods returns the methods for an agent on the operating system goos. It looks whether
// sign-in files exist but reads none, because the user has not chosen one yet.
func availableMethods(env *command.Env, agent agent.Definition, goos string) []method {
	if agent.Name == "codex" {
		return codexMethods(env)
	}
	methods := []method{
		{label: "Paste an API key", profile: "claude-api-key", paste: "key"},
		{label: "Paste a one-year token from `claude setup-token`", profile: "claude-oauth", paste: "token", terms: anthropicTerms},
	}
	const useOwn = "Use your own sign-in, which only your own Claude Code renews, from "
	if file := findSignInFile(env, "CLAUDE_CONFIG_DIR", "~/.claude", ".credentials.json"); file != "" {
		methods = append(methods, method{label: useOwn + file, profile: "claude-oauth", source: inject.Source{File: file}, terms: anthropicTerms})
	}
	if goos == "darwin" {
		keychain := inject.Source{Command: []string{"security", "find-generic-password", "-w", "-s", "Claude Code-credentials"}}
		methods = append(methods, method{label: useOwn + "the Keychain", profile: "claude-oauth", source: keychain, terms: anthropicTerms})
	}
	return methods
}

func codexMethods(env *command.Env) []method {
	methods := []method{{label: "Paste an API key", profile: "codex-api-key", paste: "key"}}
	if file := findSignInFile(env, "CODEX_HOME", "~/.codex", "auth.json"); file != "" {
		source := inject.Source{File: file}
		methods = append(methods,
			method{label: "Use " + file + ", if you signed in with ChatGPT", profile: "codex-chatgpt", source: source, terms: openAITerms},
			method{label: "Use " + file + ", if you signed in with an API key", profile: "codex-api-key", source: source})
	}
	return methods
}

// findSignInFile returns the absolute path of a file in an agent's folder, or "" if there is no such file.
func findSignInFile(env *command.Env, folderVariable, defaultFolder, name string) string {
	folder, err := env.ExpandHome(cmp.Or(env.Getenv(folderVariable), defaultFolder))
	if err != nil {
		return ""
	}
	file, _ := filepath.Abs(filepath.Join(folder, name))
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return file
}
