package launch

import (
	"encoding/json"
	"fmt"
	"path"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/sandbox"
)

const (
	claudeSettings = ".claude.json"
	codexSettings  = ".codex/config.toml"

	// These have what each agent takes from an administrator.
	claudeFolder = "/etc/claude-code"
	codexFolder  = "/etc/codex"
)

// addManagedSettings adds what neither an agent nor a repository may change. In the home,
// Codex would let a repository's settings outrank it.
func (s *Sandbox) addManagedSettings(a *archive) {
	ofCodex := "sandbox_mode = \"danger-full-access\"\n" // its own sandbox needs what this one has taken away
	if s.Task != "" {
		quoted, _ := json.Marshal(taskInstructions) // which TOML reads alike
		ofCodex += "developer_instructions = " + string(quoted) + "\n"
		a.folder(claudeFolder)
		a.file(claudeFolder+"/CLAUDE.md", 0o444, taskInstructions)
	}
	a.folder(codexFolder)
	a.file(codexFolder+"/managed_config.toml", 0o444, ofCodex)
}

// trustTheCopies spares the user either agent's question in every run. What a repository
// has an agent run stays in the sandbox.
func (s *Sandbox) trustTheCopies(e environment.Environment) error {
	trusted := map[string]bool{"hasTrustDialogAccepted": true}
	projects := map[string]map[string]bool{"/": trusted}
	for _, source := range s.Plan.Repositories {
		folder := path.Join(sandbox.ReposFolder, source.Name) // of letters that Go and TOML quote alike
		projects[folder] = trusted
		e.Files[codexSettings] += fmt.Sprintf("\n[projects.%q]\ntrust_level = \"trusted\"\n", folder)
	}
	ofClaude, ok := e.Files[claudeSettings]
	if !ok {
		return nil
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal([]byte(ofClaude), &settings); err != nil {
		return err
	}
	settings["projects"], _ = json.Marshal(projects) // its types cannot fail
	text, err := json.Marshal(settings)
	e.Files[claudeSettings] = string(text)
	return err
}
