package api

// A Page is one page of a list.
type Page[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next" doc:"The cursor of the next page, or empty on the last page"`
}

// A StorageWarning is the response to a call that has taken access away but could not
// store the change yet.
type StorageWarning struct {
	Warning string `json:"warning"`
}

// Reloaded is the response to a successful reload of the configuration.
type Reloaded struct {
	File     string   `json:"file" doc:"The path of the configuration file, or empty if there is no file"`
	Warnings []string `json:"warnings,omitempty"`
}
