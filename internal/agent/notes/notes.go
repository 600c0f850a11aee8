// Package notes copies the user's own Claude Code files into a sandbox: CLAUDE.md, rules, skills,
// agents, commands and project memories. Together these are called notes. Past sessions, history,
// settings and sign-ins are never copied.
//
// The user selects ("ticks") notes with `sandstile notes`, which calls [List], [Add] and [Remove].
// Start reading at [Files], which reads the selected notes for a sandbox.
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

// A Note is a file or a folder that is selected and copied as a whole.
type Note struct {
	Name   string `json:"name"` // slash-separated path in Claude Code's folder
	Kind   Kind   `json:"kind"`
	Path   string `json:"path"`
	Ticked bool   `json:"ticked"`
}

// A Kind says what Claude Code uses a note for.
type Kind string

const (
	kindInstructions Kind = "instructions"
	kindRule         Kind = "rule"
	kindSkill        Kind = "skill"
	kindAgent        Kind = "agent"
	kindCommand      Kind = "command"
	kindMemory       Kind = "memory"
	kindMissing      Kind = "missing" // ticked, but since deleted
)

const skillFile = "SKILL.md"

// A claudeFolder is the absolute path of the folder in which Claude Code keeps the user's files.
type claudeFolder string

func findClaudeFolder() (claudeFolder, error) {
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

// scan returns all notes in the folder.
func (c claudeFolder) scan() (found []Note, err error) {
	add := func(kind Kind, name string) { found = append(found, Note{Name: name, Kind: kind, Path: c.path(name)}) }
	if isFile(c.path("CLAUDE.md")) {
		add(kindInstructions, "CLAUDE.md")
	}
	for _, location := range []struct {
		kind   Kind
		folder string
	}{{kindRule, "rules"}, {kindAgent, "agents"}, {kindCommand, "commands"}} {
		err := new(walker).walk(c.path(location.folder), location.folder, func(_, name string) error {
			if isMarkdown(name) {
				add(location.kind, name)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	skills, skillsErr := readDirNames(c.path("skills"))
	for _, name := range skills {
		name = path.Join("skills", name)
		if isFile(c.path(path.Join(name, skillFile))) {
			add(kindSkill, name)
		}
	}
	projects, projectsErr := readDirNames(c.path("projects"))
	for _, project := range projects {
		// Most projects have an empty memory folder, which is not worth listing.
		if files, _ := readDirNames(c.path(memoryName(project))); len(files) > 0 {
			add(kindMemory, memoryName(project))
		}
	}
	return found, cmp.Or(skillsErr, projectsErr)
}

// find returns the notes that a name or a path refers to: a single note, or all notes in a folder.
func (c claudeFolder) find(notes []Note, nameOrPath string) []Note {
	within := func(name string) []Note {
		return slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.Name != name && !strings.HasPrefix(n.Name, name+"/") })
	}
	if named := within(path.Clean(filepath.ToSlash(nameOrPath))); len(named) > 0 {
		return named
	}
	absolute, _ := filepath.Abs(nameOrPath)
	// On an error the name is empty, which matches nothing.
	name, _ := filepath.Rel(string(c), absolute)
	return within(strings.TrimSuffix(filepath.ToSlash(name), "/"+skillFile))
}

func isMarkdown(name string) bool { return strings.EqualFold(filepath.Ext(name), ".md") }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// readDirNames returns the names in a folder, or none if the folder does not exist.
func readDirNames(folder string) (names []string, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
