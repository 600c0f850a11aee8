package api

import (
	"time"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patch"
)

// An Inventory lists the work that discarding a sandbox would delete.
type Inventory struct {
	Files int      `json:"files" doc:"The number of changed files in the work trees"`
	Items []string `json:"items" nullable:"false" doc:"A description of each place that holds work, such as a work tree, a branch or a stash entry"`
	Tag   string   `json:"tag" doc:"A hash that changes whenever the work changes. Pass it to the discard call to delete only the work that is listed here"`
}

// A Proposal shows a sandbox's changes after they have been checked, so that the user can
// consent to applying or pushing them.
type Proposal struct {
	ID           string         `json:"id,omitempty" doc:"The id for the consent call. It is present only if the changes can be applied or pushed"`
	DiffID       string         `json:"diff_id,omitempty" doc:"The id for the diff call. It is present only if a file is truncated or binary, or if the proposal has an id"`
	Time         time.Time      `json:"time" doc:"When the changes were read"`
	Repositories []patch.Report `json:"repositories" nullable:"false" doc:"A report for each repository that has changes"`
	Fixes        string         `json:"fixes,omitempty" doc:"The only branch that the session may push to, if it is restricted to one"`
	archive.Remainder
}

// A ConsentResult reports what happened when a proposal was applied or pushed.
type ConsentResult struct {
	Outcomes []patch.Outcome `json:"outcomes,omitempty"`
	Failure  string          `json:"failure,omitempty" doc:"Why the push was only partly done"`
	Warning  string          `json:"warning,omitempty" doc:"A problem that occurred after everything had been applied or pushed"`
}

// PushSettings are the settings under the configuration's push key.
type PushSettings struct {
	Automatic patch.Automatic `json:"automatic"`
}

// A PushState says how far a push has progressed.
type PushState string

// These are the states of a push. A push whose process was killed stays in PushStarted.
const (
	PushStarted PushState = "started"
	PushDone    PushState = "done"
	PushFailed  PushState = "failed"
)

// A Push is one attempt to push a sandbox's changes. Its JSON is also the form in which it is stored.
type Push struct {
	ID           string       `json:"id" pattern:"^[a-z0-9]{1,32}$"`
	Time         time.Time    `json:"time" doc:"When the push entered its current state"`
	State        PushState    `json:"state" enum:"started,done,failed" doc:"How far the push has progressed. A push whose process was killed stays in the state started"`
	Failure      string       `json:"failure,omitempty" doc:"Why the push failed before it sent anything"`
	Repositories []PushResult `json:"repositories,omitempty" doc:"The result for each repository, once the push has begun to send"`
}

// A PushResult reports what a push did in one repository.
type PushResult struct {
	Name    string `json:"name"`
	Text    string `json:"text,omitempty" doc:"A description of what the push did"`
	Link    string `json:"link,omitempty" doc:"The http or https URL of the pull request, or of the page that opens one"`
	Failure string `json:"failure,omitempty" doc:"Why the remaining steps were not done"`
}
