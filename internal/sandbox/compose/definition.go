package compose

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
)

// maxExtends limits how many extends keys are followed for one service, which is how a cycle is
// detected.
const maxExtends = 100

// A definition is everything that the files say about one service, volume, network, secret or
// config. Each definition is resolved separately, so that only those in use are checked, and so that
// an error can be traced to its line.
type definition struct {
	section, name  string
	layers         []layer         // in merge order: later layers override earlier ones
	unsetVariables map[string]bool // variables that were referenced but have no value
}

// A layer is the part of a definition that one document contributes.
type layer struct {
	document
	entry
	expanded map[string]any // the layer's own values, set by resolve
}

func newDefinition(section, name string, layers []layer) *definition {
	return &definition{section: section, name: name, layers: layers, unsetVariables: map[string]bool{}}
}

// findLayers returns the layers for a name in a section. It honours the !reset and !override tags,
// which discard earlier layers.
func findLayers(documents []document, section, name string) []layer {
	var layers []layer
	for _, d := range documents {
		all := findEntry(d.root, section).value
		if all != nil && (all.Tag == resetTag || all.Tag == overrideTag) {
			layers = nil
		}
		switch e := findEntry(all, name); {
		case e.value == nil, all.Tag == resetTag:
		case e.value.Tag == resetTag:
			layers = nil
		case e.value.Tag == overrideTag:
			layers = []layer{{document: d, entry: e}}
		default:
			layers = append(layers, layer{document: d, entry: e})
		}
	}
	return layers
}

// findDefinition returns the definition of a name in a section. The definition has no layers if the
// name is not defined.
func (p *project) findDefinition(section, name string) *definition {
	return newDefinition(section, name, findLayers(p.documents, section, name))
}

// followExtends returns a service's layers, each preceded by the layers that it extends. It looks for
// those in scope, and counts its steps in followed.
func (p *project) followExtends(name string, layers []layer, scope []document, followed *int) ([]layer, error) {
	var all []layer
	for _, l := range layers {
		if findEntry(l.value, "extends").value != nil {
			own := newDefinition("services", name, []layer{l})
			*followed++
			if *followed > maxExtends {
				return nil, own.errorf("extends", "", "it goes round in a circle: remove one step")
			}
			bases, baseScope, err := p.extendedLayers(own, scope)
			if err == nil {
				bases, err = p.followExtends(name, bases, baseScope, followed)
			}
			if err != nil {
				return nil, err
			}
			all = append(all, bases...)
		}
		all = append(all, l)
	}
	return all, nil
}

// extendedLayers returns the layers that d extends directly, and the documents in which they were
// found.
func (p *project) extendedLayers(d *definition, scope []document) ([]layer, []document, error) {
	var config types.ServiceConfig
	if _, err := p.resolve(d, &config, "extends"); err != nil || config.Extends == nil {
		return nil, nil, err
	}
	if config.Extends.File != "" {
		file := makeAbsolute(d.lastLayer().folder, config.Extends.File)
		var err error
		scope, err = p.readDocuments(file, filepath.Dir(file), d.lastLayer().env)
		if err != nil {
			return nil, nil, d.errorf("extends", "", "%w", err)
		}
	} else {
		// Compose follows extends within each file, before it merges the files.
		scope = slices.DeleteFunc(slices.Clone(scope), func(other document) bool { return other.fileIndex != d.lastLayer().fileIndex })
	}
	layers := findLayers(scope, "services", config.Extends.Service)
	if len(layers) == 0 {
		return nil, nil, d.errorf("extends", "", "there is no service %q to extend", config.Extends.Service)
	}
	return layers, scope, nil
}

// resolve expands and merges d's layers, and decodes the result into the compose-go struct that into
// points to. It also returns the result as a map. If keys are given, all other keys are ignored.
func (p *project) resolve(d *definition, into any, keys ...string) (map[string]any, error) {
	merged := map[string]any{}
	for i, l := range d.layers {
		var raw any
		if err := l.value.Decode(&raw); err != nil {
			return nil, d.locateError(l, err)
		}
		dropTagged(raw, l.value, resetTag)
		if mapping, ok := raw.(map[string]any); ok && len(keys) > 0 {
			maps.DeleteFunc(mapping, func(key string, _ any) bool { return !slices.Contains(keys, key) })
			if len(mapping) == 0 && len(merged) == 0 {
				continue
			}
		}
		dropTagged(merged, l.value, resetTag, overrideTag)
		if raw == nil && i > 0 {
			continue
		}
		fillFromEarlierLayers(raw, merged)
		expanded, err := p.expand(l.document, d.wrap(raw), d.unsetVariables)
		if err != nil {
			return nil, p.locateExpandError(d, l, keys, err)
		}
		own := d.unwrap(expanded)
		makeHostPathsAbsolute(l.folder, own)
		d.layers[i].expanded = maps.Clone(own)
		both, err := override.Merge(d.wrap(merged), d.wrap(own))
		if err == nil {
			both, err = override.EnforceUnicity(both)
		}
		if err != nil {
			return nil, d.locateError(l, err)
		}
		merged = d.unwrap(both)
	}
	if err := loader.Transform(merged, into); err != nil {
		return nil, d.locateError(d.lastLayer(), err)
	}
	return merged, nil
}

// fillFromEarlierLayers makes a layer pass the schema on its own. Compose validates only after
// merging, so it accepts two things in a later layer that would fail here: a null value, which changes
// nothing, and a dependency that repeats only some of its fields.
func fillFromEarlierLayers(raw any, merged map[string]any) {
	own, _ := raw.(map[string]any)
	maps.DeleteFunc(own, func(key string, value any) bool {
		// For command and entrypoint, null means "use the image's", so it must be kept.
		return value == nil && merged[key] != nil && key != "command" && key != "entrypoint"
	})
	needs, _ := own["depends_on"].(map[string]any)
	before, _ := merged["depends_on"].(map[string]any)
	for name, need := range needs {
		earlier, hadFields := before[name].(map[string]any)
		later, hasFields := need.(map[string]any)
		if hadFields && hasFields {
			both := maps.Clone(earlier)
			maps.Copy(both, later)
			needs[name] = both
		}
	}
}

// wrap nests value under d's section and name, which gives the shape of a whole Compose file.
func (d *definition) wrap(value any) map[string]any {
	return map[string]any{d.section: map[string]any{d.name: value}}
}

// unwrap reverses wrap.
func (d *definition) unwrap(model map[string]any) map[string]any {
	section, _ := model[d.section].(map[string]any)
	if value, ok := section[d.name].(map[string]any); ok {
		return value
	}
	return map[string]any{}
}

func (d *definition) lastLayer() layer { return d.layers[len(d.layers)-1] }

// hasKey reports whether the definition sets key, without resolving it.
func (d *definition) hasKey(key string) bool {
	for _, l := range slices.Backward(d.layers) {
		if value := findEntry(l.value, key).value; value != nil {
			return value.Tag != resetTag
		}
	}
	return false
}

const unsetVariableAdvice = "the host's environment is never used, so set it in the project's .env file"

// expand passes a part of a document to compose-go, which interpolates variables, validates against
// the schema, and turns short syntax into long syntax. If unset is not nil, expand adds to it the
// names of variables that had no value.
func (p *project) expand(d document, part map[string]any, unset map[string]bool) (map[string]any, error) {
	details := types.ConfigDetails{ConfigFiles: []types.ConfigFile{{Filename: d.file, Config: part}}, Environment: d.env}
	// With these options the loader does no I/O, so there is nothing to cancel.
	expanded, err := loader.LoadModelWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName(p.name, true)
		o.SkipInclude, o.SkipExtends, o.SkipNormalization, o.ResolvePaths = true, true, true, false
		o.Interpolate.Substitute = func(text string, lookUp template.Mapping) (string, error) {
			for _, match := range variableReference.FindAllStringSubmatch(text, -1) {
				name := match[1] + match[2]
				if _, ok := lookUp(name); !ok && name != "" && unset != nil {
					unset[name] = true
				}
			}
			return template.Substitute(text, lookUp)
		}
	})
	if err != nil && strings.HasPrefix(err.Error(), "validating "+d.file) {
		// The caller adds the file name, together with a line number.
		err = errors.Unwrap(err)
	}
	return expanded, err
}

// variableReference captures the name in $NAME and ${NAME}. It also matches $$ and references with a
// default, but captures nothing for them.
var variableReference = regexp.MustCompile(`\$(?:\$|([A-Za-z_]\w*)|\{(\w+)\}|\{[^}]*\})`)

// makeHostPathsAbsolute resolves a layer's host paths against its folder, before the layer is merged
// with one from another folder. compose-go can do this too, but would expand ~ to the host's home.
func makeHostPathsAbsolute(folder string, layer map[string]any) {
	resolveKey := func(value any, key string) {
		mapping, _ := value.(map[string]any)
		if path, ok := mapping[key].(string); ok {
			mapping[key] = makeAbsolute(folder, path)
		}
	}
	resolveKey(layer, "file")
	envFiles, _ := layer["env_file"].([]any)
	for _, file := range envFiles {
		resolveKey(file, "path")
	}
	volumes, _ := layer["volumes"].([]any)
	for _, volume := range volumes {
		if mount, _ := volume.(map[string]any); mount["type"] == types.VolumeTypeBind {
			resolveKey(mount, "source")
		}
	}
	labelFiles, _ := layer["label_file"].([]any)
	for i, file := range labelFiles {
		if path, ok := file.(string); ok {
			labelFiles[i] = makeAbsolute(folder, path)
		}
	}
}
