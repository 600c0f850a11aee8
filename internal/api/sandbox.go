package api

import (
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

// StaleHeader is set on a response with a sandbox's changes if those are not the latest. Its value
// is the reason, escaped as in a URL's query.
const StaleHeader = "Sandstile-Stale"

// OpenSandboxRequest asks for a session to be opened for a sandbox that the caller will build.
type OpenSandboxRequest struct {
	Session SessionSpec  `json:"session"`
	Plan    sandbox.Plan `json:"plan"`
}

// A ResumeSandboxRequest asks for a session that has ended to be opened again, for a new sandbox.
type ResumeSandboxRequest struct {
	Plan sandbox.Plan       `json:"plan"`
	Hold *duration.Duration `json:"hold,omitempty" doc:"The session's hold. The default is the configured hold"`
}

// A FinishSandboxRequest ends a run, and says how the sandbox's command has ended.
type FinishSandboxRequest struct {
	Ending Ending `json:"ending" enum:"exited,failed"`
}

// A SandboxRun identifies one run, which is the life of one sandbox of a session. A resume begins
// another run. The API's paths call a run a "stay".
type SandboxRun struct {
	ID        string            `json:"id"`
	Session   Session           `json:"session"`
	Resources sandbox.Resources `json:"parts"`
	Warnings  []string          `json:"warnings,omitempty"`
}

// A Heartbeat tells serve, every second, that the command which built a sandbox is still there.
// The API's paths call it a "pulse".
type Heartbeat struct {
	Input  bool `json:"input" doc:"The user has typed since the last heartbeat"`
	Output bool `json:"output" doc:"The sandbox has printed since the last heartbeat"`
}

// A SandboxStatus is the response to a [Heartbeat].
type SandboxStatus struct {
	Ending    Ending            `json:"ending,omitempty" doc:"Why the sandbox has ended. It is absent while the sandbox is running"`
	NearLimit Ending            `json:"near,omitempty" enum:"idle,turn" doc:"The time limit that will soon end the sandbox"`
	TimeLeft  duration.Duration `json:"left" doc:"The time until that limit is reached"`
	Disk      disk.Warning      `json:"disk,omitzero" required:"false"`
	Pending   []string          `json:"pending" nullable:"false" doc:"The rules of the session's pending entries"`
}

// A StoredSandbox describes what serve has stored of a session's sandbox, and so what a resume
// would start from.
type StoredSandbox struct {
	Plan         sandbox.Plan `json:"plan"`
	Stored       time.Time    `json:"stored,omitzero" required:"false" doc:"When the changes were last stored"`
	Conversation bool         `json:"conversation" doc:"The agent's conversation is stored too"`
	archive.Remainder
}

// An Ending is the reason why a sandbox's session ended.
type Ending string

// These are the endings. [Ending.Cause] describes each of them.
const (
	EndingExited         Ending = "exited"
	EndingFailed         Ending = "failed"
	EndingUser           Ending = "user"
	EndingIdle           Ending = "idle"
	EndingTurn           Ending = "turn"
	EndingDisk           Ending = "disk"
	EndingDiskFull       Ending = "disk_full"
	EndingAbandoned      Ending = "abandoned"
	EndingServeStopped   Ending = "serve_stopped"
	EndingServeRestarted Ending = "serve_restarted"
)

// Cause returns a clause that completes the sentence "The session ended because".
func (e Ending) Cause() string {
	return map[Ending]string{
		EndingExited:         "its command exited",
		EndingFailed:         "its sandbox failed",
		EndingUser:           "a user asked for that",
		EndingIdle:           "nothing happened for too long",
		EndingTurn:           "one turn took too long",
		EndingDisk:           "it used more disk space than its limit",
		EndingDiskFull:       "the engine's disk was nearly full",
		EndingAbandoned:      "the command that started it has gone",
		EndingServeStopped:   "serve stopped",
		EndingServeRestarted: "serve was restarted",
	}[e]
}
