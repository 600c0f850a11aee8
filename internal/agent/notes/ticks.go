package notes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/sandstile/sandstile/internal/files/atomicfile"
	"github.com/sandstile/sandstile/internal/server/state"
)

// ticksFile is the file in the state folder that holds the names of the ticked notes, as a JSON list.
const ticksFile = "notes.json"

// List returns the user's notes, followed by those that are ticked but have been deleted.
func List(folder state.Folder) ([]Note, error) {
	ticks, err := readTicks(folder)
	if err != nil {
		return nil, err
	}
	_, notes, err := listNotes(ticks)
	return notes, err
}

// listNotes returns Claude Code's folder and its notes, with the given names marked as ticked.
func listNotes(ticks []string) (claudeFolder, []Note, error) {
	claude, err := findClaudeFolder()
	if err != nil {
		return "", nil, err
	}
	notes, err := claude.scan()
	for _, name := range ticks {
		if i := slices.IndexFunc(notes, func(n Note) bool { return n.Name == name }); i >= 0 {
			notes[i].Ticked = true
		} else {
			notes = append(notes, Note{Name: name, Kind: kindMissing, Path: claude.path(name), Ticked: true})
		}
	}
	return claude, notes, err
}

// Add ticks notes by name or path. A folder stands for all notes that are in it at this moment. If any
// of the notes could not be copied, Add ticks none of them.
func Add(folder state.Folder, namesOrPaths []string) (ticked []Note, err error) {
	claude, ticked, err := findNotes(nil, namesOrPaths)
	if err != nil {
		return nil, err
	}
	if _, err := readNotes(claude, folder, ticked); err != nil {
		return nil, err
	}
	return ticked, setTicks(folder, ticked, true)
}

// Remove unticks notes by name or path, in the same way as [Add].
func Remove(folder state.Folder, namesOrPaths []string) (unticked []Note, err error) {
	ticks, err := readTicks(folder)
	if err != nil {
		return nil, err
	}
	_, unticked, err = findNotes(ticks, namesOrPaths)
	if err != nil {
		return nil, err
	}
	return unticked, setTicks(folder, unticked, false)
}

// findNotes is like listNotes, but returns only the notes that the names or paths refer to. It fails if
// one of those matches nothing.
func findNotes(ticks, namesOrPaths []string) (_ claudeFolder, chosen []Note, _ error) {
	claude, listed, err := listNotes(ticks)
	if err != nil {
		return "", nil, err
	}
	for _, nameOrPath := range namesOrPaths {
		matches := claude.find(listed, nameOrPath)
		if len(matches) == 0 {
			return "", nil, fmt.Errorf("there is no note %q in %s: `sandstile notes` lists them", nameOrPath, claude)
		}
		chosen = append(chosen, matches...)
	}
	return claude, chosen, nil
}

func readTicks(folder state.Folder) (names []string, err error) {
	path := filepath.Join(string(folder), ticksFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, &names); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): delete it, and tick the notes again", path, err)
	}
	return names, nil
}

// setTicks stores the ticks under a file lock, and also updates the Ticked field in notes.
func setTicks(folder state.Folder, notes []Note, ticked bool) error {
	if err := os.MkdirAll(string(folder), 0o700); err != nil {
		return fmt.Errorf("state folder: %w", err)
	}
	path := filepath.Join(string(folder), ticksFile)
	lock := flock.New(path+".lock", flock.SetPermissions(0o600))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("state folder: %w", err)
	}
	defer lock.Close()

	names, err := readTicks(folder)
	if err != nil {
		return err
	}
	for i, note := range notes {
		names = slices.DeleteFunc(names, func(name string) bool { return name == note.Name })
		notes[i].Ticked = ticked
		if ticked {
			names = append(names, note.Name)
		}
	}
	return atomicfile.Write(path, func(file *os.File) error { return json.NewEncoder(file).Encode(names) })
}
