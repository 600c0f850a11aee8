package notes

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/server/state"
)

// maxTotalSize limits the size of all notes for one sandbox, in bytes.
const maxTotalSize = 32 << 20

// A File is a file to be written into the sandbox's home.
type File struct {
	Content    []byte
	Executable bool
}

// Files returns the files of the ticked notes and of the extra ones, by their slash-separated path
// under the sandbox's home. The map repositories gives the sandbox's path for each repository on the
// host. A project's memory is included only if the project is.
//
// Each extra is the name or path of a listed note, the path of a skill's folder, or the path of a
// Markdown file, which becomes a rule.
func Files(folder state.Folder, extra []string, repositories map[string]string) (map[string]File, error) {
	ticks, err := readTicks(folder)
	if err != nil || len(ticks)+len(extra) == 0 {
		return nil, err
	}
	claude, listed, err := listNotes(ticks)
	if err != nil {
		return nil, err
	}
	listed = slices.DeleteFunc(listed, func(n Note) bool { return n.Kind == kindMissing })
	var chosen []Note
	for _, note := range listed {
		if note.Ticked {
			chosen = append(chosen, sandboxCopies(note, repositories)...)
		}
	}
	for _, nameOrPath := range extra {
		notes, err := extraNotes(claude, listed, nameOrPath, repositories)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, notes...)
	}
	return readNotes(claude, folder, chosen)
}

// sandboxCopies returns a note once for each name that it has in the sandbox. Only a memory can have
// none or several.
func sandboxCopies(note Note, repositories map[string]string) (notes []Note) {
	if note.Kind != kindMemory {
		return []Note{note}
	}
	for _, name := range sandboxMemoryNames(note.Name, repositories) {
		notes = append(notes, Note{Name: name, Kind: kindMemory, Path: note.Path})
	}
	return notes
}

// extraNotes returns the notes that one extra name or path refers to.
func extraNotes(claude claudeFolder, listed []Note, nameOrPath string, repositories map[string]string) (notes []Note, err error) {
	source, err := filepath.Abs(nameOrPath)
	if err != nil {
		return nil, err
	}
	_, statErr := os.Stat(source)
	// A file in the working folder takes precedence over a listed note of the same name, such as
	// CLAUDE.md.
	if statErr == nil {
		nameOrPath = source
	}
	matches := claude.find(listed, nameOrPath)
	for _, note := range matches {
		notes = append(notes, sandboxCopies(note, repositories)...)
	}
	if filepath.Base(source) == skillFile {
		source = filepath.Dir(source)
	}
	switch {
	case len(notes) > 0:
		return notes, nil
	case len(matches) > 0:
		return nil, fmt.Errorf("%s is the memory of a project that is not in this sandbox: add it with --repo", nameOrPath)
	case statErr != nil:
		return nil, fmt.Errorf("there is no such note (%w): `sandstile notes` lists them", statErr)
	case isFile(filepath.Join(source, skillFile)):
		return []Note{{Name: path.Join("skills", filepath.Base(source)), Kind: kindSkill, Path: source}}, nil
	case isFile(source) && isMarkdown(source):
		return []Note{{Name: path.Join("rules", filepath.Base(source)), Kind: kindRule, Path: source}}, nil
	}
	return nil, fmt.Errorf("%s is no note: give a Markdown file, a folder with a %s, or a name from `sandstile notes`", source, skillFile)
}

// A reader reads the files of notes. Every file that reaches a sandbox passes its checks for private
// files, size and tokens.
type reader struct {
	private *privateFiles
	files   map[string]File
	sources map[string]string // source path for each key of files
	size    int
}

func readNotes(claude claudeFolder, folder state.Folder, notes []Note) (map[string]File, error) {
	private, err := findPrivateFiles(claude, folder)
	if err != nil {
		return nil, err
	}
	r := reader{private: private, files: map[string]File{}, sources: map[string]string{}}
	var w walker
	for _, note := range notes {
		if err := w.walk(note.Path, path.Join(".claude", note.Name), r.addFile); err != nil {
			return nil, err
		}
	}
	return r.files, nil
}

func (r *reader) addFile(source, name string) error {
	if other, exists := r.sources[name]; exists {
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

	content, err := io.ReadAll(io.LimitReader(file, int64(maxTotalSize-r.size+1)))
	if err != nil {
		return err
	}
	r.size += len(content)
	if r.size > maxTotalSize {
		return fmt.Errorf("with %s the notes are over the limit of %d MiB: leave some out", source, maxTotalSize>>20)
	}
	if err := secrets.RejectToken(source, string(content)); err != nil {
		return fmt.Errorf("%w: take it out, or leave that note out", err)
	}
	r.files[name] = File{Content: content, Executable: info.Mode()&0o111 != 0}
	r.sources[name] = source
	return nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}
