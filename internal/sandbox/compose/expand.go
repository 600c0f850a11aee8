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

const setItInEnv = "the host's environment is never used, so set it in the project's .env file"

// expand has compose-go fill in the variables of a part of a document, check it
// against the schema, and turn short forms into long ones. It adds to unset, if
// not nil, the variables that were taken as empty.
func (p *project) expand(d document, part map[string]any, unset map[string]bool) (map[string]any, error) {
	details := types.ConfigDetails{ConfigFiles: []types.ConfigFile{{Filename: d.file, Config: part}}, Environment: d.env}
	// Nothing is left in it to wait for, so there is nothing to cancel.
	expanded, err := loader.LoadModelWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName(p.name, true)
		o.SkipInclude, o.SkipExtends, o.SkipNormalization, o.ResolvePaths = true, true, true, false
		o.Interpolate.Substitute = func(text string, lookUp template.Mapping) (string, error) {
			for _, match := range plainVariable.FindAllStringSubmatch(text, -1) {
				name := match[1] + match[2]
				if _, ok := lookUp(name); !ok && name != "" && unset != nil {
					unset[name] = true
				}
			}
			return template.Substitute(text, lookUp)
		}
	})
	if err != nil && strings.HasPrefix(err.Error(), "validating "+d.file) {
		err = errors.Unwrap(err) // the caller names the file, with a line
	}
	return expanded, err
}

// plainVariable captures the name in $NAME and ${NAME}, and steps over $$ and defaults.
var plainVariable = regexp.MustCompile(`\$(?:\$|([A-Za-z_]\w*)|\{(\w+)\}|\{[^}]*\})`)

// anchorAll anchors the host paths in a layer, before it is merged with one from
// another folder. compose-go's own way would look up the host's home.
func anchorAll(folder string, layer map[string]any) {
	at := func(value any, key string) {
		mapping, _ := value.(map[string]any)
		if path, ok := mapping[key].(string); ok {
			mapping[key] = anchor(folder, path)
		}
	}
	at(layer, "file")
	envFiles, _ := layer["env_file"].([]any)
	for _, file := range envFiles {
		at(file, "path")
	}
	volumes, _ := layer["volumes"].([]any)
	for _, volume := range volumes {
		if mount, _ := volume.(map[string]any); mount["type"] == types.VolumeTypeBind {
			at(mount, "source")
		}
	}
	labelFiles, _ := layer["label_file"].([]any)
	for i, file := range labelFiles {
		if path, ok := file.(string); ok {
			labelFiles[i] = anchor(folder, path)
		}
	}
}
