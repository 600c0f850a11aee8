package api

import (
	"time"

	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

// An Inventory is the work that a discard would delete.
type Inventory struct {
	Files int      `json:"files" doc:"How many are changed in the work trees"`
	Items []string `json:"items" nullable:"false" doc:"A phrase for each place that holds work, such as a work tree, a branch or a stash entry"`
	Tag   string   `json:"tag" doc:"For the discard. It changes whenever the work does"`
}

// A Proposal is a sandbox's changes, checked.
type Proposal struct {
	ID           string         `json:"id,omitempty" doc:"For the consent; only if there can be one"`
	DiffID       string         `json:"diff_id,omitempty" doc:"For the diff call; only if a file is cut or binary, or there is an id"`
	Time         time.Time      `json:"time" doc:"When the changes were read"`
	Repositories []patch.Report `json:"repositories" nullable:"false" doc:"Those with changes"`
	Fixes        string         `json:"fixes,omitempty" doc:"The only branch that the session pushes to, if it has one"`
	repo.Rest
}

// Carried is what has come of a consent.
type Carried struct {
	Outcomes []patch.Outcome `json:"outcomes,omitempty"`
	Failure  string          `json:"failure,omitempty" doc:"Why the rest of a push was not done"`
	Warning  string          `json:"warning,omitempty" doc:"What has gone wrong after all was done"`
}

// PushSettings are what the configuration says under push.
type PushSettings struct {
	Automatic patch.Automatic `json:"automatic"`
}

// A PushState says how far a push has come.
type PushState string

// The states of a push. One whose process was killed stays PushStarted.
const (
	PushStarted PushState = "started"
	PushDone    PushState = "done"
	PushFailed  PushState = "failed"
)

// A Push is one attempt to push a sandbox's changes.
type Push struct {
	ID           string       `json:"id" pattern:"^[a-z0-9]{1,32}$"`
	Time         time.Time    `json:"time" doc:"When it got its state"`
	State        PushState    `json:"state" enum:"started,done,failed" doc:"A push that was killed stays started"`
	Failure      string       `json:"failure,omitempty" doc:"Why nothing was sent"`
	Repositories []PushResult `json:"repositories,omitempty" doc:"What became of each, once the push has begun to send"`
}

// A PushResult is what a push has done in one repository.
type PushResult struct {
	Name    string `json:"name"`
	Text    string `json:"text,omitempty" doc:"What was done"`
	Link    string `json:"link,omitempty" doc:"To a pull request, or to the page that opens one; always http or https"`
	Failure string `json:"failure,omitempty" doc:"Why the rest was not done"`
}
