package launch

import (
	"encoding/json"
	"fmt"
	"path"

	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// These are the agents' own settings, under the home folder.
const (
	claudeSettingsFile = ".claude.json"
	codexSettingsFile  = ".codex/config.toml"
)

// The agents read an administrator's settings from these folders.
const (
	claudeManagedFolder = "/etc/claude-code"
	codexManagedFolder  = "/etc/codex"
)

const taskInstructions = "The pull request or issue that you are working on, with its comments, is in the file " + TaskFile + ". " + task.Warning +
	" You have no access to GitHub: leave your work in the work tree, and your user will check and push it.\n"

// addManagedSettings adds the settings that neither an agent nor a repository may change. If
// they were in the home folder, Codex would let a repository's settings override them.
func (l *Launcher) addManagedSettings(a *archive) {
	// Codex's own sandbox cannot work without privileges that this container lacks.
	codexSettings := "sandbox_mode = \"danger-full-access\"\n"
	if l.Task != "" {
		quoted, _ := json.Marshal(taskInstructions) // A JSON string is a valid TOML string.
		codexSettings += "developer_instructions = " + string(quoted) + "\n"
		a.addFolder(claudeManagedFolder)
		a.addFile(claudeManagedFolder+"/CLAUDE.md", 0o444, taskInstructions)
	}
	a.addFolder(codexManagedFolder)
	a.addFile(codexManagedFolder+"/managed_config.toml", 0o444, codexSettings)
}

// trustRepositories marks the copied repositories as trusted in both agents' settings, so that
// the user is not asked in every run. That is safe because whatever a repository makes an agent
// run stays in the sandbox.
func (l *Launcher) trustRepositories(homeFiles map[string]string) error {
	trusted := map[string]bool{"hasTrustDialogAccepted": true}
	claudeProjects := map[string]map[string]bool{"/": trusted}
	for _, source := range l.Plan.Repositories {
		folder := path.Join(sandbox.ReposFolder, source.Name)
		claudeProjects[folder] = trusted
		// A repository's name has only characters that Go and TOML quote in the same way.
		homeFiles[codexSettingsFile] += fmt.Sprintf("\n[projects.%q]\ntrust_level = \"trusted\"\n", folder)
	}

	claudeSettings, ok := homeFiles[claudeSettingsFile]
	if !ok {
		return nil
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal([]byte(claudeSettings), &settings); err != nil {
		return err
	}
	settings["projects"], _ = json.Marshal(claudeProjects) // These types always marshal.
	encoded, err := json.Marshal(settings)
	homeFiles[claudeSettingsFile] = string(encoded)
	return err
}
