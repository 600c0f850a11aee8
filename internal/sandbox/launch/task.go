package launch

import "github.com/sandstile/sandstile/internal/changes/task"

// TaskFile has the text of a sandbox's pull request or issue.
const TaskFile = environmentFolder + "/task.json"

const (
	taskVariable     = "SANDSTILE_TASK"
	taskInstructions = "The pull request or issue that you are working on, with its comments, is in the file " + TaskFile + ". " + task.Warning +
		" You have no access to GitHub: leave your work in the work tree, and your user will check and push it.\n"
)
