package launch

import (
	"encoding/json"

	"github.com/sandstile/sandstile/internal/session"
	"github.com/sandstile/sandstile/internal/task"
)

const (
	taskFile     = environmentFolder + "/task.json"
	taskVariable = "SANDSTILE_TASK"
	// claudeFolder has what Claude Code takes from an administrator, and its user cannot change.
	claudeFolder = "/etc/claude-code"

	taskInstructions = "The pull request or issue that you are working on, with its comments, is in the file " + taskFile + ". " + task.Warning +
		" You have no access to GitHub: leave your work in the work tree, and your user will check and push it.\n"
)

// giveTask tells either agent of the task's text, and returns what adds its files. They are root's.
func (s *Sandbox) giveTask(e session.Environment) func(*archive) {
	if s.Task == "" {
		return func(*archive) {}
	}
	quoted, _ := json.Marshal(taskInstructions) // which TOML reads alike
	e.Files[codexSettings] = "developer_instructions = " + string(quoted) + "\n" + e.Files[codexSettings]
	e.Env[taskVariable] = taskFile
	return func(a *archive) {
		a.file(taskFile, 0, 0o444, s.Task)
		a.folder(claudeFolder, 0)
		a.file(claudeFolder+"/CLAUDE.md", 0, 0o444, taskInstructions)
	}
}
