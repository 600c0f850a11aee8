package compose

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"
)

// A project is a list of Compose files together with everything that they include.
//
// compose-go can follow include and extends itself, but it opens an include's env files without a hook
// that could refuse them. This package therefore reads all files, and passes only values to
// compose-go.
type project struct {
	repo      repoRoot
	name      string
	env       types.Mapping
	documents []document // in merge order: later documents override earlier ones
	refusals  Problems
}

// A document is one YAML document of a file.
type document struct {
	file      string // path in the repository
	folder    string // base of its relative paths
	env       types.Mapping
	root      *yaml.Node
	fileIndex int // index of the file given to Load that contains or includes it
}

// openProject reads the files and their includes. As in Compose, the first file's folder provides the
// .env file and is the base of relative paths.
func openProject(repository repoRoot, files []string) (*project, error) {
	p := &project{repo: repository}
	folder := filepath.Dir(files[0])
	// Compose files often use $PWD in mounts, where it means the project's folder.
	env, err := p.loadVariables(types.Mapping{"PWD": folder}, folder, nil)
	if err != nil {
		return nil, err
	}
	p.env = env
	groups := make([][]document, len(files))
	for i, file := range files {
		groups[i], err = p.readDocuments(file, folder, p.env)
		if err != nil {
			return nil, err
		}
	}
	name := filepath.Base(folder)
	for _, d := range slices.Concat(groups...) {
		if written := findEntry(d.root, "name").value; written != nil {
			// The project name only sets COMPOSE_PROJECT_NAME, so an error in it does not matter.
			name, _ = template.Substitute(written.Value, p.env.Resolve)
		}
	}
	p.name = cmp.Or(loader.NormalizeProjectName(cmp.Or(p.env[consts.ComposeProjectName], name)), "default")
	p.env[consts.ComposeProjectName] = p.name
	for group, documents := range groups {
		start := len(p.documents)
		p.addDocuments(documents, map[string]bool{})
		for i := start; i < len(p.documents); i++ {
			p.documents[i].fileIndex = group
		}
	}
	if len(p.refusals) > 0 {
		return nil, p.refusals
	}
	return p, nil
}

// loadVariables returns the variables of the given env files, or of the folder's .env if there are
// none. Inherited variables take precedence.
func (p *project) loadVariables(inherited types.Mapping, folder string, files []string) (types.Mapping, error) {
	own := types.Mapping{}
	if len(files) == 0 {
		err := p.readEnvFile(filepath.Join(folder, ".env"), own, inherited)
		// Python projects often have a folder named .env, which is not an error.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotRegular) {
			return nil, err
		}
	}
	for _, file := range files {
		// An include names /dev/null to say that it wants no env file.
		if file == "/dev/null" {
			continue
		}
		if err := p.readEnvFile(file, own, inherited); err != nil {
			return nil, err
		}
	}
	return inherited.Clone().Merge(own), nil
}

// readEnvFile adds a file's variables to into. The file's values may refer to variables in into and in
// known.
func (p *project) readEnvFile(file string, into, known types.Mapping) error {
	name, text, err := p.repo.readFile(file)
	if err != nil {
		return err
	}
	return dotenv.ParseWithFormat(strings.NewReader(text), name, into, known.Resolve, dotenv.DotEnv)
}

func (p *project) readDocuments(file, folder string, env types.Mapping) ([]document, error) {
	name, text, err := p.repo.readFile(file)
	if err != nil {
		return nil, err
	}
	roots, err := parseDocuments(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", name, oneLine(err))
	}
	var documents []document
	for _, top := range roots {
		documents = append(documents, document{file: name, folder: folder, env: env, root: top})
	}
	return documents, nil
}

// addDocuments adds the documents of one file, each after the documents that it includes. It skips a
// file that is in seen.
func (p *project) addDocuments(documents []document, seen map[string]bool) {
	if len(documents) == 0 || seen[documents[0].file] {
		return
	}
	seen[documents[0].file] = true
	for _, d := range documents {
		p.refusals = append(p.refusals, d.checkTopLevelKeys()...)
		if list := findEntry(d.root, "include").value; list != nil {
			for _, node := range list.Content {
				files, err := p.readInclude(d, node)
				if err != nil {
					p.refusals = append(p.refusals, fmt.Errorf("%s:%d: include: %s", d.file, node.Line, oneLine(err)))
				}
				for _, included := range files {
					p.addDocuments(included, seen)
				}
			}
		}
		p.documents = append(p.documents, d)
	}
}

// readInclude returns the documents of each file that an item of an include list names.
func (p *project) readInclude(from document, node *yaml.Node) ([][]document, error) {
	var raw any
	if err := node.Decode(&raw); err != nil {
		return nil, err
	}
	expanded, err := p.expand(from, map[string]any{"include": []any{raw}}, nil)
	if err != nil {
		return nil, err
	}
	var list []types.IncludeConfig
	if err := loader.Transform(expanded["include"], &list); err != nil {
		return nil, err
	}
	include := list[0]
	if len(include.Path) == 0 {
		return nil, errors.New("give it a path")
	}
	for _, paths := range [][]string{include.Path, include.EnvFile} {
		for i := range paths {
			paths[i] = makeAbsolute(from.folder, paths[i])
		}
	}
	folder := filepath.Dir(include.Path[0])
	if include.ProjectDirectory != "" {
		folder = makeAbsolute(from.folder, include.ProjectDirectory)
	}
	for _, path := range []string{include.Path[0], folder} {
		if _, err := p.repo.resolvePath(path); err != nil {
			return nil, err
		}
	}
	env, err := p.loadVariables(from.env, folder, include.EnvFile)
	if err != nil {
		return nil, err
	}
	files := make([][]document, len(include.Path))
	for i, file := range include.Path {
		files[i], err = p.readDocuments(file, folder, env)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// sectionNames returns the sorted names that are defined in a section, such as services.
func (p *project) sectionNames(section string) []string {
	names := map[string]bool{}
	for _, d := range p.documents {
		for _, e := range mappingEntries(findEntry(d.root, section).value) {
			names[e.key] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
