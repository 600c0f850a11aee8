package filter

import (
	"slices"

	"github.com/sandstile/sandstile/allowlist"
)

// ReadOnly confines a session to talking with its credentials' hosts. No allow rule counts
// for it, nothing is asked about, and the provider runs and fetches nothing for it.
type ReadOnly struct {
	// Tools are all that it may offer a model, named as in [inject.ModelRequest.Offered].
	Tools []string
}

// check refuses what a rule would have to allow. A nil r refuses nothing.
func (r *ReadOnly) check(q allowlist.Query) error {
	if r != nil && (q.Need != allowlist.NoRule || q.Tool != "") {
		return onlyTheProvider()
	}
	return nil
}

// checkOffer refuses a model request with a tool that is not listed. A nil r refuses nothing.
func (r *ReadOnly) checkOffer(tools []string) error {
	if r == nil {
		return nil
	}
	for _, tool := range tools {
		if !slices.Contains(r.Tools, tool) {
			return toolNotListed(tool)
		}
	}
	return nil
}
