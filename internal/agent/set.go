package agent

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/internal/agent/conversation"
)

// A Set holds agents with different names, in the order of those names.
type Set []Definition

//go:embed builtin/*.yaml
var builtinFiles embed.FS

// Builtin returns the agents that need no configuration. Callers must not change the result.
var Builtin = sync.OnceValue(func() (set Set) {
	files, _ := fs.Glob(builtinFiles, "builtin/*.yaml") // The pattern is valid.
	for _, file := range files {
		var entries map[string]Definition
		content, err := builtinFiles.ReadFile(file)
		if err == nil {
			err = yaml.Load(content, &entries, yaml.WithKnownFields())
		}
		if err != nil {
			panic(fmt.Sprintf("agent: %s: %v", file, err))
		}
		for name, d := range entries {
			d.Name = name
			set = set.With(d)
		}
	}
	return set
})

// With returns a new set that has d, in place of any agent with the same name.
func (s Set) With(d Definition) Set {
	set := append(slices.DeleteFunc(slices.Clone(s), func(other Definition) bool { return other.Name == d.Name }), d)
	slices.SortFunc(set, func(a, b Definition) int { return strings.Compare(a.Name, b.Name) })
	return set
}

// Find returns the agent with this name. Its error lists the agents that there are.
func (s Set) Find(name string) (Definition, error) {
	for _, d := range s {
		if d.Name == name {
			return d, nil
		}
	}
	return Definition{}, fmt.Errorf("%.80q is no agent: name one of %s, or add it under agents in the configuration", name, strings.Join(s.Names(), ", "))
}

// Names returns the agents' names.
func (s Set) Names() (names []string) {
	for _, d := range s {
		names = append(names, d.Name)
	}
	return names
}

// InSandboxOf returns the agents that a sandbox for the named agent has installed and set up. The agents
// of the shared image always come together, and a sandbox for any other command, whose name is "", has them.
func (s Set) InSandboxOf(name string) Set {
	if d, err := s.Find(name); err == nil && !d.SharedImage {
		return Set{d}
	}
	return slices.DeleteFunc(slices.Clone(s), func(d Definition) bool { return !d.SharedImage })
}

// Conversation returns where the agents keep their conversations.
func (s Set) Conversation() (paths conversation.Paths) {
	for _, d := range s {
		paths.Include = append(paths.Include, d.Conversation...)
		paths.Exclude = append(paths.Exclude, d.NotStored...)
		paths.Databases = append(paths.Databases, d.Databases...)
	}
	return paths
}

// HomeVariables returns the HomeVariables of all the agents.
func (s Set) HomeVariables() (names []string) {
	for _, d := range s {
		names = append(names, d.HomeVariables...)
	}
	return names
}
