package compose

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/types"
)

const maxExtends = 100

// A definition is all that the files say of one service, volume, network, secret
// or config. Each is resolved by itself, so that only those in use are judged, and
// so that a key can be traced to its line.
type definition struct {
	section, name string
	layers        []layer // each after those that it overrides
	unset         map[string]bool
}

type layer struct {
	document
	entry
	expanded map[string]any // its own values, once it has been resolved
}

func layersOf(documents []document, section, name string) []layer {
	var layers []layer
	for _, d := range documents {
		all := child(d.top, section).value
		if all != nil && (all.Tag == resetTag || all.Tag == overrideTag) {
			layers = nil
		}
		switch e := child(all, name); {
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

// define returns a definition with no layers if nothing has that name.
func (p *project) define(section, name string) *definition {
	return &definition{section, name, layersOf(p.documents, section, name), map[string]bool{}}
}

// withBases returns a service's layers, each after those that it extends.
func (p *project) withBases(name string, layers []layer, scope []document, followed *int) ([]layer, error) {
	var all []layer
	for _, l := range layers {
		if child(l.value, "extends").value != nil {
			own := &definition{"services", name, []layer{l}, map[string]bool{}}
			if *followed++; *followed > maxExtends {
				return nil, own.errorf("extends", "", "it goes round in a circle: remove one step")
			}
			bases, baseScope, err := p.base(own, scope)
			if err == nil {
				bases, err = p.withBases(name, bases, baseScope, followed)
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

// base returns the layers that d extends, and the documents that they are found among.
func (p *project) base(d *definition, scope []document) ([]layer, []document, error) {
	var config types.ServiceConfig
	if _, err := p.resolve(d, &config, "extends"); err != nil || config.Extends == nil {
		return nil, nil, err
	}
	if config.Extends.File != "" {
		file := anchor(d.last().folder, config.Extends.File)
		var err error
		if scope, err = p.read(file, filepath.Dir(file), d.last().env); err != nil {
			return nil, nil, d.errorf("extends", "", "%w", err)
		}
	} else { // Compose follows extends in each file before it merges them
		scope = slices.DeleteFunc(slices.Clone(scope), func(other document) bool { return other.group != d.last().group })
	}
	layers := layersOf(scope, "services", config.Extends.Service)
	if len(layers) == 0 {
		return nil, nil, d.errorf("extends", "", "there is no service %q to extend", config.Extends.Service)
	}
	return layers, scope, nil
}

// resolve merges the layers into a type of compose-go's, and returns the same as
// plain values. With keys, it looks at no others.
func (p *project) resolve(d *definition, into any, keys ...string) (map[string]any, error) {
	merged := map[string]any{}
	for i, l := range d.layers {
		var raw any
		if err := l.value.Decode(&raw); err != nil {
			return nil, d.explain(l, err)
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
		complete(raw, merged)
		expanded, err := p.expand(l.document, d.wrap(raw), d.unset)
		if err != nil {
			return nil, p.explainExpanding(d, l, keys, err)
		}
		own := d.unwrap(expanded)
		anchorAll(l.folder, own)
		d.layers[i].expanded = maps.Clone(own)
		both, err := override.Merge(d.wrap(merged), d.wrap(own))
		if err == nil {
			both, err = override.EnforceUnicity(both)
		}
		if err != nil {
			return nil, d.explain(l, err)
		}
		merged = d.unwrap(both)
	}
	if err := loader.Transform(merged, into); err != nil {
		return nil, d.explain(d.last(), err)
	}
	return merged, nil
}

// complete makes a layer valid by itself where it is so only after the merge, which is when
// Compose validates it. Its empty keys change nothing, and a dependency keeps what it does not repeat.
func complete(raw any, merged map[string]any) {
	own, _ := raw.(map[string]any)
	maps.DeleteFunc(own, func(key string, value any) bool {
		return value == nil && merged[key] != nil && key != "command" && key != "entrypoint" // for which null means the image's
	})
	needs, _ := own["depends_on"].(map[string]any)
	before, _ := merged["depends_on"].(map[string]any)
	for name, need := range needs {
		if earlier, ok := before[name].(map[string]any); ok {
			if later, ok := need.(map[string]any); ok {
				both := maps.Clone(earlier)
				maps.Copy(both, later)
				needs[name] = both
			}
		}
	}
}

func (d *definition) wrap(value any) map[string]any {
	return map[string]any{d.section: map[string]any{d.name: value}}
}

func (d *definition) unwrap(model map[string]any) map[string]any {
	section, _ := model[d.section].(map[string]any)
	if value, ok := section[d.name].(map[string]any); ok {
		return value
	}
	return map[string]any{}
}

func (d *definition) last() layer { return d.layers[len(d.layers)-1] }

// has says whether a key is set, without resolving anything.
func (d *definition) has(key string) bool {
	for _, l := range slices.Backward(d.layers) {
		if value := child(l.value, key).value; value != nil {
			return value.Tag != resetTag
		}
	}
	return false
}
