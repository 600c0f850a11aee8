package agent

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

// A Profile is a credential profile that an agent can use, with what the agent then needs.
type Profile struct {
	Name string `json:"name"`
	Setup
}

// Profiles is written as a list of names, or as a mapping from each name to its [Setup], which may be empty.
type Profiles []Profile

// UnmarshalYAML reads either form, and keeps the order.
func (p *Profiles) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		var names []string
		err := node.Load(&names)
		for _, name := range names {
			*p = append(*p, Profile{Name: name})
		}
		return err
	}
	for pair := range slices.Chunk(node.Content, 2) {
		profile := Profile{Name: pair[0].Value}
		if err := pair[1].Load(&profile.Setup, yaml.WithKnownFields()); err != nil {
			return err
		}
		*p = append(*p, profile)
	}
	return nil
}

// Setup returns what the agent needs with the named profile.
func (p Profiles) Setup(name string) Setup {
	for _, profile := range p {
		if profile.Name == name {
			return profile.Setup
		}
	}
	return Setup{}
}
