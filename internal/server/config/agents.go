package config

import (
	"errors"
	"fmt"
	"maps"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// readAgents adds the entries under agents to the built-in ones. An entry with a built-in name starts
// from that agent's, so the readers below replace what they find and never change it in place.
func (l *loader) readAgents(v value) error {
	return eachPair(v, "write each agent's name with its keys here, like {pi: {package: ...}}", func(name string, entry value) error {
		d, _ := l.Agents.Find(name) // A new agent starts with nothing.
		d.Name = name
		if err := agentReader(&d)(entry); err != nil {
			return err
		}
		if err := d.Check(); err != nil {
			return entry.errorf("%v", err)
		}
		l.Agents = l.Agents.With(d)
		return nil
	})
}

// eachPair reads a mapping whose keys the user chooses. The hint is the error for any other kind of value.
func eachPair(v value, hint string, read func(name string, item value) error) error {
	if v.node != nil && v.node.Kind != yaml.MappingNode {
		return v.errorf("%s", hint)
	}
	for name, node := range pairs(v.node) {
		item := v.child(node, v.path+"."+safeKeyName.FindString(name.Value))
		item.line = name.Line
		if err := read(name.Value, item); err != nil {
			return err
		}
	}
	return nil
}

func agentReader(d *agent.Definition) reader {
	return mapping(append([]key{
		{"package", scalar(&d.Package, parseString)},
		{"version", scalar(&d.Version, parseString)},
		{"title", scalar(&d.Title, parseString)},
		{"debian_packages", words(&d.DebianPackages)},
		{"shared_image", scalar(&d.SharedImage, parseBool)},
		{"command", words(&d.Command)},
		{"unattended", words(&d.Unattended)},
		{"resume", words(&d.Resume)},
		{"grammar", optionalMapping(&d.Grammar, grammarReader)},
		{"conversation", words(&d.Conversation)},
		{"not_stored", words(&d.NotStored)},
		{"databases", databasesReader(&d.Databases)},
		{"conversation_id", optionalMapping(&d.ConversationID, func(p *conversation.IDPattern) reader {
			return mapping(key{"path", scalar(&p.Path, parseString)}, key{"contains", scalar(&p.Contains, parseString)})
		})},
		{"profiles", profilesReader(&d.Profiles)},
		{"each_repository", mapping(setupKeys(&d.EachRepository)...)},
		{"with_task", mapping(setupKeys(&d.WithTask)...)},
		{"side_hosts", words(&d.SideHosts)},
		{"home_variables", words(&d.HomeVariables)},
		{"secret_files", words(&d.SecretFiles)},
	}, setupKeys(&d.Setup)...)...)
}

func grammarReader(g *cmdline.Grammar) reader {
	return mapping(
		key{"flags", words(&g.Flags)},
		key{"batch_prompt", scalar(&g.BatchPrompt, parseString)},
		key{"interactive_prompt", scalar(&g.InteractivePrompt, parseString)},
		key{"batch_flags", words(&g.BatchFlags)},
		key{"batch_commands", words(&g.BatchCommands)},
		key{"batch_only", words(&g.BatchOnly)},
		key{"before_batch_command", words(&g.BeforeBatchCommand)},
		key{"selectors", words(&g.Selectors)},
		key{"selector_commands", words(&g.SelectorCommands)},
		key{"other_commands", words(&g.OtherCommands)},
		key{"interactive_resume", words(&g.InteractiveResume)},
		key{"prompted_resume", words(&g.PromptedResume)},
		key{"no_prompt_on_resume", scalar(&g.NoPromptOnResume, parseBool)},
		key{"single_run", words(&g.SingleRun)},
		key{"repeatable", words(&g.Repeatable)},
		key{"exclusive", newList(&g.Exclusive, words)},
		key{"strict", scalar(&g.Strict, parseBool)},
		key{"worktree", words(&g.Worktree)},
		key{"worktree_resume", words(&g.WorktreeResume)},
	)
}

func databasesReader(into *[]conversation.Database) reader {
	return newList(into, func(d *conversation.Database) reader {
		return mapping(key{"path", scalar(&d.Path, parseString)}, key{"scrub", words(&d.Scrub)})
	})
}

// profilesReader reads a list of names, or a mapping from names to setups. A profile that the built-in
// entry has too starts from its setup there.
func profilesReader(into *agent.Profiles) reader {
	return func(v value) error {
		builtin := *into
		*into = nil
		add := func(name string, setup value) error {
			profile := agent.Profile{Name: name, Setup: builtin.Setup(name)}
			err := mapping(setupKeys(&profile.Setup)...)(setup)
			*into = append(*into, profile)
			return err
		}
		if v.node != nil && v.node.Kind == yaml.MappingNode {
			return eachPair(v, "", add)
		}
		return oneOrList(scalarFunc(func(name string) error { return add(name, value{}) }))(v)
	}
}

func setupKeys(s *agent.Setup) []key {
	return []key{
		{"env", templates(&s.Env, func(name string) error {
			if environment.IsReservedVariable(name) {
				return fmt.Errorf("the sandbox needs %s as it is", name)
			}
			return nil
		})},
		{"files", templates(&s.Files, nil)},
		{"system_files", templates(&s.SystemFiles, nil)},
	}
}

// templates returns a reader that adds variables or files to a map, with their text exactly as it is
// written. It refuses a real token, because the text is given to the sandbox. checkName may be nil.
func templates(into *map[string]string, checkName func(string) error) reader {
	return func(v value) error {
		all := map[string]string{}
		maps.Copy(all, *into)
		*into = all
		return eachPair(v, "write names with values here, like {NAME: text}", func(name string, item value) error {
			item.path = v.path
			all[name] = ""
			if item.node != nil {
				all[name] = item.node.Value
			}
			if checkName != nil {
				if err := checkName(name); err != nil {
					return item.errorf("%v", err)
				}
			}
			return scalarFunc(func(text string) error {
				if secrets.FindToken(name+"="+text) != secrets.NoToken {
					return errRealToken
				}
				return nil
			})(item)
		})
	}
}

var errRealToken = errors.New("this looks like a real token, which a sandbox must not have: add it under credentials, and write ${stand_in} here")

// words returns a reader for a list of strings, or for a single one.
func words(into *[]string) reader {
	return func(v value) error {
		*into = nil
		return oneOrList(appendScalar(into, parseString))(v)
	}
}

// newList returns a reader that replaces a slice with the items of a list.
func newList[T any](into *[]T, itemReader func(*T) reader) reader {
	return func(v value) error {
		*into = nil
		return list(func(item value) error {
			var parsed T
			err := itemReader(&parsed)(item)
			*into = append(*into, parsed)
			return err
		})(v)
	}
}

// optionalMapping returns a reader that changes a copy of a struct. A null value removes the struct.
func optionalMapping[T any](into **T, fieldsReader func(*T) reader) reader {
	return func(v value) error {
		if v.node == nil {
			*into = nil
			return nil
		}
		changed := new(T)
		if *into != nil {
			*changed = **into
		}
		*into = changed
		return fieldsReader(changed)(v)
	}
}
