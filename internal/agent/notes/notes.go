// Package notes finds the user's Claude notes and skills, remembers which are
// ticked, and reads those for a sandbox. Past sessions, history, settings and
// sign-ins are never among them.
package notes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A Note is a file or a folder that is copied as a whole.
type Note struct {
	Name   string `json:"name"` // its slash path in Claude Code's folder
	Kind   Kind   `json:"kind"`
	Path   string `json:"path"`
	Ticked bool   `json:"ticked"`
}

// A Kind is what Claude Code uses a note for.
type Kind string

const (
	instructions Kind = "instructions"
	rule         Kind = "rule"
	skill        Kind = "skill"
	agent        Kind = "agent"
	command      Kind = "command"
	memory       Kind = "memory"
	missing      Kind = "missing" // ticked, but no longer there
)

const skillFile = "SKILL.md"

// A claudeFolder is where Claude Code keeps the user's files.
type claudeFolder string

func locateClaude() (claudeFolder, error) {
	folder := os.Getenv("CLAUDE_CONFIG_DIR")
	if folder == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("there is no folder of notes (%w): set CLAUDE_CONFIG_DIR", err)
		}
		folder = filepath.Join(home, ".claude")
	}
	folder, err := filepath.Abs(folder)
	return claudeFolder(folder), err
}

func (c claudeFolder) path(name string) string {
	return filepath.Join(string(c), filepath.FromSlash(name))
}

func (c claudeFolder) notes() (found []Note, err error) {
	add := func(kind Kind, name string) { found = append(found, Note{Name: name, Kind: kind, Path: c.path(name)}) }
	if isFile(c.path("CLAUDE.md")) {
		add(instructions, "CLAUDE.md")
	}
	for _, place := range []struct {
		kind   Kind
		folder string
	}{{rule, "rules"}, {agent, "agents"}, {command, "commands"}} {
		err := new(walk).files(c.path(place.folder), place.folder, func(_, name string) error {
			if isMarkdown(name) {
				add(place.kind, name)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	skills, skillsErr := namesIn(c.path("skills"))
	for _, name := range skills {
		if name = path.Join("skills", name); isFile(c.path(path.Join(name, skillFile))) {
			add(skill, name)
		}
	}
	projects, projectsErr := namesIn(c.path("projects"))
	for _, project := range projects {
		if files, _ := namesIn(c.path(memoryName(project))); len(files) > 0 { // most are empty
			add(memory, memoryName(project))
		}
	}
	return found, cmp.Or(skillsErr, projectsErr)
}

// matching returns the notes that a name or a path means: one, or all in a folder.
func (c claudeFolder) matching(notes []Note, nameOrPath string) []Note {
	within := func(name string) []Note {
		return slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.Name != name && !strings.HasPrefix(n.Name, name+"/") })
	}
	if named := within(path.Clean(filepath.ToSlash(nameOrPath))); len(named) > 0 {
		return named
	}
	absolute, _ := filepath.Abs(nameOrPath)
	name, _ := filepath.Rel(string(c), absolute) // "" matches nothing
	return within(strings.TrimSuffix(filepath.ToSlash(name), "/"+skillFile))
}

func isMarkdown(name string) bool { return strings.EqualFold(filepath.Ext(name), ".md") }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func namesIn(folder string) (names []string, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
