package launch

import (
	"encoding/json"

	"github.com/sandstile/sandstile/internal/environment"
	"github.com/sandstile/sandstile/internal/task"
)

// TaskFile has the text of a sandbox's pull request or issue.
const TaskFile = environmentFolder + "/task.json"

const (
	taskVariable = "SANDSTILE_TASK"
	// claudeFolder has what Claude Code takes from an administrator, and its user cannot change.
	claudeFolder = "/etc/claude-code"

	taskInstructions = "The pull request or issue that you are working on, with its comments, is in the file " + TaskFile + ". " + task.Warning +
		" You have no access to GitHub: leave your work in the work tree, and your user will check and push it.\n"
)

// giveTask tells either agent of the task's text, and returns what adds its files. They are root's.
func (s *Sandbox) giveTask(e environment.Environment) func(*archive) {
	if s.Task == "" {
		return func(*archive) {}
	}
	addText := func(a *archive) { a.file(TaskFile, 0o444, s.Task) }
	if s.Plan.Review { // which has instructions of its own
		return addText
	}
	quoted, _ := json.Marshal(taskInstructions) // which TOML reads alike
	e.Files[codexSettings] = "developer_instructions = " + string(quoted) + "\n" + e.Files[codexSettings]
	e.Env[taskVariable] = TaskFile
	return func(a *archive) {
		addText(a)
		a.folder(claudeFolder)
		a.file(claudeFolder+"/CLAUDE.md", 0o444, taskInstructions)
	}
}
