package config

import "github.com/goccy/go-yaml/ast"

// headers reads a mapping whose keys the user chooses.
func headers(into *map[string]string) reader {
	return func(v value) error {
		if v.node == nil {
			return nil
		}
		node, ok := v.node.(*ast.MappingNode)
		if !ok {
			return v.errorf("write names with values here, like {OpenAI-Project: proj_abc}")
		}
		*into = map[string]string{}
		for _, pair := range node.Values {
			var text string
			if err := v.read(pair.Value, v.name, one(&text, verbatim)); err != nil {
				return err
			}
			(*into)[pair.Key.GetToken().Value] = text
		}
		return nil
	}
}
