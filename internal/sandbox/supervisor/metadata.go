package supervisor

import (
	"slices"
	"time"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// metadata is what the change store records about a session's latest sandbox. It is all that a
// restarted serve needs to tear that sandbox down. The JSON keys are a stored format and must not change.
type metadata struct {
	Plan sandbox.Plan `json:"plan"`
	// NeedsTearDown is true from the opening of a run until the end of its tear-down.
	NeedsTearDown bool `json:"standing"`
	// NeedsStoring is true while the volumes may hold changes that are not stored.
	NeedsStoring bool `json:"planted"`
	// Stored is when the changes were last stored.
	Stored time.Time `json:"stored,omitzero"`
	// Remainder lists the work, at that time, that is not among the work tree's changes.
	Remainder archive.Remainder `json:"rest,omitzero"`
	// Retained lists the files that could not be stored when a run ended. Their volumes stay
	// until the session is discarded.
	Retained []archive.LeftOut `json:"held,omitempty"`
	// Generation is the [sandbox.Resources.Generation] of the latest sandbox.
	Generation int `json:"generation,omitempty"`
}

func (m *metadata) resources(installation, id string) sandbox.Resources {
	return sandbox.Resources{Installation: installation, Session: id, Generation: m.Generation}
}

// retainLeftOut moves the files that the final store has left out from Remainder to Retained, each
// with the name of its volume. A file that is in no volume cannot be retained.
func (m *metadata) retainLeftOut(resources sandbox.Resources) {
	var lost []archive.LeftOut
	for _, file := range m.Remainder.LeftOut {
		if file.Why == archive.Unreachable {
			lost = append(lost, file)
			continue
		}
		file.Volume = resources.Name(sandbox.VolumeOf(file.Path))
		m.Retained = append(m.Retained, file)
	}
	m.Remainder.LeftOut = lost
}

// retainedVolumes returns the names of the volumes that tear-down must not remove.
func (m *metadata) retainedVolumes() []string {
	var names []string
	for _, file := range m.Retained {
		names = append(names, file.Volume)
	}
	return names
}

// remainderOfAllRuns returns Remainder together with the retained files of all of the session's runs.
func (m *metadata) remainderOfAllRuns() archive.Remainder {
	return archive.Remainder{Others: m.Remainder.Others, LeftOut: slices.Concat(m.Retained, m.Remainder.LeftOut)}
}
