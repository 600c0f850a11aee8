package state

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/sandstile/sandstile/internal/files/textfile"
)

// ErrNotServing means that no serve is ready on a folder.
var ErrNotServing = errors.New("no serve is running")

// Serving is the note that a running serve leaves for the other commands.
type Serving struct {
	PID       int    `json:"pid"`
	AdminURL  string `json:"admin_url"`
	TokenFile string `json:"token_file"` // which had the admin token when serve last read it
	// Token has the admin token's rights, for as long as this serve runs with that token.
	Token string `json:"token"`
}

// Announce leaves the note.
func (l *Lease) Announce(serving Serving) error {
	note, err := json.Marshal(serving)
	if err != nil {
		return err
	}
	return l.write(servingFile, append(note, '\n'))
}

// Withdraw removes the note. A serve that does not end in good order leaves it behind.
func (l *Lease) Withdraw() error {
	if l.Check() != nil {
		return nil //nolint:nilerr // the note that is there may be another serve's
	}
	if err := os.Remove(l.folder.path(servingFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Serving returns the note of the serve that holds the folder. A note that a
// crash left does not count: its port may be someone else's by now, and must not
// be sent the token.
func (f Folder) Serving() (Serving, error) {
	locked, err := f.locked()
	if err != nil {
		return Serving{}, err
	}
	serving, err := f.readServing()
	if !locked || errors.Is(err, fs.ErrNotExist) {
		return Serving{}, fmt.Errorf("%w on the state folder %s", ErrNotServing, f)
	}
	return serving, err
}

// Abandoned reports whether the last serve on a free folder did not withdraw its note.
func (f Folder) Abandoned() bool {
	_, err := f.readServing()
	return err == nil && f.CheckFree() == nil
}

func (f Folder) readServing() (serving Serving, err error) {
	note, err := os.ReadFile(f.path(servingFile))
	if err != nil {
		return Serving{}, err
	}
	return serving, json.Unmarshal(note, &serving)
}

// TokenFile returns the path of the folder's admin token, which it makes on
// first use.
func (l *Lease) TokenFile() (string, error) {
	path := l.folder.path(tokenFile)
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = l.write(tokenFile, []byte(strings.ToLower(rand.Text())+"\n"))
	}
	return path, err
}

// ReadToken reads an admin token from a file.
func ReadToken(path string) (string, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(content)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one word of printable ASCII: the admin token", path)
	}
	return token, nil
}
