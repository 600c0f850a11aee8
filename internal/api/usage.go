package api

import (
	"cmp"
	"slices"

	"github.com/sandstile/sandstile/inject"
)

// A ModelUsage is the part of a session's usage that went to one model.
type ModelUsage struct {
	Model string       `json:"model" doc:"The model's name, as in the records. It is empty for the usage that is not known by model"`
	Usage inject.Usage `json:"usage"`
}

// SplitUsage lists the known parts of total, the largest first. Whatever they leave of it follows in a
// row without a name, so that the rows add up to total.
func SplitUsage(total inject.Usage, byModel map[string]inject.Usage) []ModelUsage {
	rows, rest := []ModelUsage{}, total
	for model, usage := range byModel {
		rows = append(rows, ModelUsage{model, usage})
		rest.Input -= usage.Input
		rest.Output -= usage.Output
		rest.CacheRead -= usage.CacheRead
		rest.CacheWrite -= usage.CacheWrite
	}
	slices.SortFunc(rows, func(a, b ModelUsage) int {
		return cmp.Or(cmp.Compare(b.Usage.Total(), a.Usage.Total()), cmp.Compare(a.Model, b.Model))
	})
	if rest != (inject.Usage{Estimated: total.Estimated}) {
		rows = append(rows, ModelUsage{Usage: rest})
	}
	return rows
}
