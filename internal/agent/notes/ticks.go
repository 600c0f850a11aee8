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

// ticksFile is a list of names, in the state folder.
const ticksFile = "notes.json"

// List returns the user's notes, and then those that are ticked but missing.
func List(folder state.Folder) ([]Note, error) {
	ticks, err := readTicks(folder)
	if err != nil {
		return nil, err
	}
	_, notes, err := survey(ticks)
	return notes, err
}

func survey(ticks []string) (claudeFolder, []Note, error) {
	claude, err := locateClaude()
	if err != nil {
		return "", nil, err
	}
	notes, err := claude.notes()
	for _, name := range ticks {
		if i := slices.IndexFunc(notes, func(n Note) bool { return n.Name == name }); i >= 0 {
			notes[i].Ticked = true
		} else {
			notes = append(notes, Note{Name: name, Kind: missing, Path: claude.path(name), Ticked: true})
		}
	}
	return claude, notes, err
}

func existing(notes []Note) []Note {
	return slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.Kind == missing })
}

// Add ticks notes by name or path, where a folder means all that are in it now.
// It ticks none if one could not be copied.
func Add(folder state.Folder, namesOrPaths []string) (ticked []Note, err error) {
	claude, listed, err := survey(nil)
	if err != nil {
		return nil, err
	}
	if ticked, err = claude.choose(listed, namesOrPaths); err != nil {
		return nil, err
	}
	if _, err := read(claude, folder, ticked); err != nil {
		return nil, err
	}
	return ticked, setTicks(folder, ticked, true)
}

// Remove takes the ticks off notes, which it finds as [Add] does.
func Remove(folder state.Folder, namesOrPaths []string) (unticked []Note, err error) {
	ticks, err := readTicks(folder)
	if err != nil {
		return nil, err
	}
	claude, listed, err := survey(ticks)
	if err != nil {
		return nil, err
	}
	if unticked, err = claude.choose(listed, namesOrPaths); err != nil {
		return nil, err
	}
	return unticked, setTicks(folder, unticked, false)
}

func (c claudeFolder) choose(listed []Note, namesOrPaths []string) (chosen []Note, err error) {
	for _, nameOrPath := range namesOrPaths {
		matches := c.matching(listed, nameOrPath)
		if len(matches) == 0 {
			return nil, fmt.Errorf("there is no note %q in %s: `sandstile notes` lists them", nameOrPath, c)
		}
		chosen = append(chosen, matches...)
	}
	return chosen, nil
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

// setTicks also sets them in notes.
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
		if notes[i].Ticked = ticked; ticked {
			names = append(names, note.Name)
		}
	}
	return atomicfile.Write(path, func(file *os.File) error { return json.NewEncoder(file).Encode(names) })
}
