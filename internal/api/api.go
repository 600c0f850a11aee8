package api

// A Page is one page of a list.
type Page[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next" doc:"The cursor of the next page; empty on the last"`
}

// A Warned is the answer to a call that has taken access away, if that is not stored yet.
type Warned struct {
	Warning string `json:"warning"`
}

// Reloaded says that a configuration has been applied.
type Reloaded struct {
	File     string   `json:"file" doc:"Empty if there is none"`
	Warnings []string `json:"warnings,omitempty"`
}
