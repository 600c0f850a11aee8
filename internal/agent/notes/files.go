package notes

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/server/state"
)

const maxSize = 32 << 20

// A File is for the sandbox's home.
type File struct {
	Content    []byte
	Executable bool
}

// Files returns the ticked notes and the extra ones, by slash path under the
// sandbox's home. Repositories maps folders of the host to their paths in the
// sandbox: a project's memory comes only with its project.
//
// An extra is a listed note's name or path, or else the path of a skill's folder
// or of a Markdown file, which becomes a rule.
func Files(folder state.Folder, extra []string, repositories map[string]string) (map[string]File, error) {
	ticks, err := readTicks(folder)
	if err != nil || len(ticks)+len(extra) == 0 {
		return nil, err
	}
	claude, listed, err := survey(ticks)
	if err != nil {
		return nil, err
	}
	var chosen []Note
	for _, note := range listed {
		if note.Ticked && note.Kind != missing {
			chosen = append(chosen, inSandbox(note, repositories)...)
		}
	}
	for _, nameOrPath := range extra {
		notes, err := extraNotes(claude, listed, nameOrPath, repositories)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, notes...)
	}
	return read(claude, folder, chosen)
}

// inSandbox returns a note under each name that it has there.
func inSandbox(note Note, repositories map[string]string) (notes []Note) {
	if note.Kind != memory {
		return []Note{note}
	}
	for _, name := range memoriesInSandbox(note.Name, repositories) {
		notes = append(notes, Note{Name: name, Kind: memory, Path: note.Path})
	}
	return notes
}

func extraNotes(claude claudeFolder, listed []Note, nameOrPath string, repositories map[string]string) (notes []Note, err error) {
	source, err := filepath.Abs(nameOrPath)
	if err != nil {
		return nil, err
	}
	_, absent := os.Stat(source)
	if absent == nil { // CLAUDE.md is the one here, if there is one
		nameOrPath = source
	}
	matches := claude.matching(existing(listed), nameOrPath)
	for _, note := range matches {
		notes = append(notes, inSandbox(note, repositories)...)
	}
	if filepath.Base(source) == skillFile {
		source = filepath.Dir(source)
	}
	switch {
	case len(notes) > 0:
		return notes, nil
	case len(matches) > 0:
		return nil, fmt.Errorf("%s is the memory of a project that is not in this sandbox: add it with --repo", nameOrPath)
	case absent != nil:
		return nil, fmt.Errorf("there is no such note (%w): `sandstile notes` lists them", absent)
	case isFile(filepath.Join(source, skillFile)):
		return []Note{{Name: path.Join("skills", filepath.Base(source)), Kind: skill, Path: source}}, nil
	case isFile(source) && isMarkdown(source):
		return []Note{{Name: path.Join("rules", filepath.Base(source)), Kind: rule, Path: source}}, nil
	}
	return nil, fmt.Errorf("%s is no note: give a Markdown file, a folder with a %s, or a name from `sandstile notes`", source, skillFile)
}

// A reader is the only way from the disk into Files.
type reader struct {
	private *privateFiles
	files   map[string]File
	sources map[string]string // of files
	size    int
}

func read(claude claudeFolder, folder state.Folder, notes []Note) (map[string]File, error) {
	private, err := findPrivateFiles(claude, folder)
	if err != nil {
		return nil, err
	}
	r := reader{private: private, files: map[string]File{}, sources: map[string]string{}}
	var w walk
	for _, note := range notes {
		if err := w.files(note.Path, path.Join(".claude", note.Name), r.add); err != nil {
			return nil, err
		}
	}
	return r.files, nil
}

func (r *reader) add(source, name string) error {
	if other, taken := r.sources[name]; taken {
		if sameFile(other, source) {
			return nil
		}
		return fmt.Errorf("%s and %s would both be ~/%s in the sandbox: leave one out, or rename it", other, source, name)
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := r.private.check(source, info); err != nil {
		return err
	}

	content, err := io.ReadAll(io.LimitReader(file, int64(maxSize-r.size+1)))
	if err != nil {
		return err
	}
	if r.size += len(content); r.size > maxSize {
		return fmt.Errorf("with %s the notes are over the limit of %d MiB: leave some out", source, maxSize>>20)
	}
	if err := secrets.Refuse(source, string(content)); err != nil {
		return fmt.Errorf("%w: take it out, or leave that note out", err)
	}
	r.files[name], r.sources[name] = File{Content: content, Executable: info.Mode()&0o111 != 0}, source
	return nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}
