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
	"sync"
	"time"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/files/atomicfile"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// The files of a shelf. All but the first are in a folder for each session.
const (
	installationFile = "installation"
	ledgerFile       = "sandbox.json"
	changesFile      = "changes"
	conversationFile = "conversation"
)

// A shelf is the folder with what is kept of sandboxes. That can be far larger than a
// database's row should be, so it is in files.
type shelf string

// A ledger is what is known of a session's latest sandbox.
type ledger struct {
	Plan     sandbox.Plan `json:"plan"`
	Standing bool         `json:"standing"` // the engine may have parts of it
	Planted  bool         `json:"planted"`  // its volumes may have changes that are not stored
	Stored   time.Time    `json:"stored,omitzero"`

	Rest       repo.Rest      `json:"rest,omitzero"`        // of the stored changes
	Held       []repo.LeftOut `json:"held,omitempty"`       // by volumes that stay until the session is discarded
	Generation int            `json:"generation,omitempty"` // of its volumes
}

func (l ledger) parts(installation, id string) sandbox.Resources {
	return sandbox.Resources{Installation: installation, Session: id, Generation: l.Generation}
}

func (s shelf) path(id, name string) string { return filepath.Join(string(s), id, name) }

// installation returns the label of this folder's sandboxes, or "" if it has never had
// one. A copy of the folder gets another, so that neither reaps the other's.
func (s shelf) installation() (string, error) {
	seed, err := os.ReadFile(s.path("", installationFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	place, err := filepath.EvalSymlinks(string(s))
	sum := sha256.Sum256(append(seed, place...))
	return hex.EncodeToString(sum[:10]), err
}

var makingInstallation sync.Mutex

func (s shelf) makeInstallation() (string, error) {
	makingInstallation.Lock()
	defer makingInstallation.Unlock()
	if label, err := s.installation(); label != "" || err != nil {
		return label, err
	}
	if err := s.put("", installationFile, func(file *os.File) error {
		_, err := io.WriteString(file, randomText(26)+"\n")
		return err
	}); err != nil {
		return "", err
	}
	return s.installation()
}

func (s shelf) ledger(id string) (l ledger, err error) {
	content, err := os.ReadFile(s.path(id, ledgerFile))
	if err != nil {
		return ledger{}, err
	}
	return l, json.Unmarshal(content, &l)
}

func (s shelf) putLedger(id string, l ledger) error {
	return s.put(id, ledgerFile, func(file *os.File) error { return json.NewEncoder(file).Encode(l) })
}

func (s shelf) update(id string, change func(*ledger)) error {
	l, err := s.ledger(id)
	if err != nil {
		return err
	}
	change(&l)
	return s.putLedger(id, l)
}

// put leaves the old file as it is unless write succeeds, whenever a crash comes.
func (s shelf) put(id, name string, write func(*os.File) error) error {
	path := s.path(id, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, write)
}
