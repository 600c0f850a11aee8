package compose

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
)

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
