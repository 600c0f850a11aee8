package api

import (
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

// StaleHeader says, escaped as in a query, why changes are not the latest.
const StaleHeader = "Sandstile-Stale"

// A NewSandbox is a session to be opened for one.
type NewSandbox struct {
	Session SessionSpec  `json:"session"`
	Plan    sandbox.Plan `json:"plan"`
}

// A Resumption is how a kept session is to be opened again.
type Resumption struct {
	Plan sandbox.Plan       `json:"plan"`
	Hold *duration.Duration `json:"hold,omitempty" doc:"Default: the configuration's"`
}

// A Finish says how a sandbox's command has ended.
type Finish struct {
	Ending Ending `json:"ending" enum:"exited,failed"`
}

// A SandboxRun is one sandbox of a session. A resume begins another.
type SandboxRun struct {
	ID        string            `json:"id"`
	Session   Session           `json:"session"`
	Resources sandbox.Resources `json:"parts"`
	Warnings  []string          `json:"warnings,omitempty"`
}

// A Heartbeat tells serve, every second, that the command which made a sandbox is still there.
type Heartbeat struct {
	Input  bool `json:"input" doc:"The user has typed since the last one"`
	Output bool `json:"output" doc:"The sandbox has printed since the last one"`
}

// SandboxStatus is the answer to a pulse.
type SandboxStatus struct {
	Ending  Ending            `json:"ending,omitempty" doc:"Set once the stay is over"`
	Near    Ending            `json:"near,omitempty" enum:"idle,turn" doc:"A limit that will soon end it"`
	Left    duration.Duration `json:"left" doc:"Until then"`
	Disk    disk.Warning      `json:"disk,omitzero" required:"false"`
	Pending []string          `json:"pending" nullable:"false" doc:"The rules of its pending entries"`
}

// KeptSandbox describes what a sandbox's session has to be resumed from.
type KeptSandbox struct {
	Plan         sandbox.Plan `json:"plan"`
	Stored       time.Time    `json:"stored,omitzero" required:"false" doc:"When its changes last were"`
	Conversation bool         `json:"conversation"`
	repo.Rest
}
