package supervisor

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/files/atomicfile"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// installationFile, at the top of a change store, has the random seed of the installation's label.
const installationFile = "installation"

// A change store has a folder for each session, with these files.
const (
	metadataFile     = "sandbox.json"
	changesFile      = "changes"
	conversationFile = "conversation"
)

// A changeStore holds the sandboxes' metadata, changes and conversations. It uses files, because
// changes can be far larger than a database row should be.
type changeStore struct {
	folder         string
	installationMu sync.Mutex // held while installationFile is created
}

func (c *changeStore) path(id, name string) string { return filepath.Join(c.folder, id, name) }

// installation returns the label of this store's containers and volumes, or "" if it has never had
// a sandbox. The label depends on the folder's path, so that a copy of the folder gets another
// label and does not reap the original's sandboxes.
func (c *changeStore) installation() (string, error) {
	seed, err := os.ReadFile(c.path("", installationFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	realPath, err := filepath.EvalSymlinks(c.folder)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(append(seed, realPath...))
	return hex.EncodeToString(sum[:10]), nil
}

// ensureInstallation is like installation, but creates the label if there is none.
func (c *changeStore) ensureInstallation() (string, error) {
	c.installationMu.Lock()
	defer c.installationMu.Unlock()
	if label, err := c.installation(); label != "" || err != nil {
		return label, err
	}
	err := c.writeFile("", installationFile, func(file *os.File) error {
		_, err := io.WriteString(file, randomText(26)+"\n")
		return err
	})
	if err != nil {
		return "", err
	}
	return c.installation()
}

func (c *changeStore) readMetadata(id string) (metadata, error) {
	content, err := os.ReadFile(c.path(id, metadataFile))
	if err != nil {
		return metadata{}, err
	}
	var meta metadata
	err = json.Unmarshal(content, &meta)
	return meta, err
}

func (c *changeStore) writeMetadata(id string, meta metadata) error {
	return c.writeFile(id, metadataFile, func(file *os.File) error { return json.NewEncoder(file).Encode(meta) })
}

func (c *changeStore) updateMetadata(id string, update func(*metadata)) error {
	meta, err := c.readMetadata(id)
	if err != nil {
		return err
	}
	update(&meta)
	return c.writeMetadata(id, meta)
}

// writeFile replaces a file atomically. If write fails or serve crashes, the old file stays.
func (c *changeStore) writeFile(id, name string, write func(*os.File) error) error {
	path := c.path(id, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, write)
}

// remove deletes all of a session's files.
func (c *changeStore) remove(id string) error { return os.RemoveAll(c.path(id, "")) }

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
