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

// A project is a list of Compose files with all that they include.
//
// compose-go would follow include and extends itself, but it opens an include's
// env files with no way to object. So it is handed values, and never a path.
type project struct {
	tree      tree
	name      string
	env       types.Mapping
	documents []document // each after those that it overrides
}

// A document is one YAML document of a file.
type document struct {
	file   string // inside the repository
	folder string // what its relative paths start from
	env    types.Mapping
	top    *yaml.Node
	group  int // the index of the project's file that it is in, or that includes it
}

// openProject takes the variables and the start of all relative paths from the first file's folder.
func openProject(repository tree, files []string) (*project, error) {
	p := &project{tree: repository}
	folder := filepath.Dir(files[0])
	var err error
	// PWD is common in mounts, and means the project's folder there.
	if p.env, err = p.variables(types.Mapping{"PWD": folder}, folder, nil); err != nil {
		return nil, err
	}
	groups := make([][]document, len(files))
	for i, file := range files {
		if groups[i], err = p.read(file, folder, p.env); err != nil {
			return nil, err
		}
	}
	name := filepath.Base(folder)
	for _, d := range slices.Concat(groups...) {
		if written := child(d.top, "name").value; written != nil {
			name, _ = template.Substitute(written.Value, p.env.Resolve) // it names nothing of ours, so it may fail
		}
	}
	p.name = cmp.Or(loader.NormalizeProjectName(cmp.Or(p.env[consts.ComposeProjectName], name)), "default")
	p.env[consts.ComposeProjectName] = p.name
	var errs []error
	for group, documents := range groups {
		start := len(p.documents)
		errs = append(errs, p.add(documents, map[string]bool{}))
		for i := start; i < len(p.documents); i++ {
			p.documents[i].group = group
		}
	}
	return p, errors.Join(errs...)
}

// variables returns those of the env files, or else of the folder's .env, beneath the inherited ones.
func (p *project) variables(inherited types.Mapping, folder string, files []string) (types.Mapping, error) {
	own := types.Mapping{}
	if len(files) == 0 {
		err := p.readEnv(filepath.Join(folder, ".env"), own, inherited)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNoFile) { // Python projects have a folder of that name
			return nil, err
		}
	}
	for _, file := range files {
		if file == "/dev/null" { // how an include asks for none
			continue
		}
		if err := p.readEnv(file, own, inherited); err != nil {
			return nil, err
		}
	}
	return inherited.Clone().Merge(own), nil
}

// readEnv adds a file's variables to into. Its values may use those, and the known ones.
func (p *project) readEnv(file string, into, known types.Mapping) error {
	name, text, err := p.tree.read(file)
	if err != nil {
		return err
	}
	return dotenv.ParseWithFormat(strings.NewReader(text), name, into, known.Resolve, dotenv.DotEnv)
}

func (p *project) read(file, folder string, env types.Mapping) ([]document, error) {
	name, text, err := p.tree.read(file)
	if err != nil {
		return nil, err
	}
	tops, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var documents []document
	for _, top := range tops {
		documents = append(documents, document{file: name, folder: folder, env: env, top: top})
	}
	return documents, nil
}

// add takes in a file's documents, each after what it includes. A file counts once.
func (p *project) add(documents []document, seen map[string]bool) error {
	if len(documents) == 0 || seen[documents[0].file] {
		return nil
	}
	seen[documents[0].file] = true
	var errs []error
	for _, d := range documents {
		errs = append(errs, d.checkKeys())
		if list := child(d.top, "include").value; list != nil {
			for _, node := range list.Content {
				errs = append(errs, p.include(d, node, seen))
			}
		}
		p.documents = append(p.documents, d)
	}
	return errors.Join(errs...)
}

func (p *project) include(from document, node *yaml.Node, seen map[string]bool) error {
	files, err := p.readInclude(from, node)
	if err != nil {
		return fmt.Errorf("%s:%d: include: %w", from.file, node.Line, err)
	}
	var errs []error
	for _, documents := range files {
		errs = append(errs, p.add(documents, seen))
	}
	return errors.Join(errs...)
}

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
			paths[i] = anchor(from.folder, paths[i])
		}
	}
	folder := filepath.Dir(include.Path[0])
	if include.ProjectDirectory != "" {
		folder = anchor(from.folder, include.ProjectDirectory)
	}
	for _, path := range []string{include.Path[0], folder} {
		if _, err := p.tree.find(path); err != nil {
			return nil, err
		}
	}
	env, err := p.variables(from.env, folder, include.EnvFile)
	if err != nil {
		return nil, err
	}
	files := make([][]document, len(include.Path))
	for i, file := range include.Path {
		if files[i], err = p.read(file, folder, env); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// names returns the sorted names in a section, such as services.
func (p *project) names(section string) []string {
	names := map[string]bool{}
	for _, d := range p.documents {
		for _, e := range entries(child(d.top, section).value) {
			names[e.key] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
