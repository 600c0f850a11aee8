package agent

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/home"
)

// A Setup has variables and files for a sandbox. In a [Definition], their values are templates, in which
// ${name} stands for a value, ${name:json} for that value as a quoted JSON or TOML string, and $${ for ${.
//
// The names are stand_in, base_url, region and project, from the agent's credential, and home. There is
// also repository, a folder, in each_repository, and task, a paragraph of instructions, in with_task.
//
// A file that is given more than once is combined. If its name ends in .json, the objects and lists are
// merged, and otherwise the later text is appended.
type Setup struct {
	// Env has the variables. One whose value is empty is removed, even if the credential's profile sets it.
	Env map[string]string `yaml:"env" json:"env,omitempty"`
	// Files has the files by their paths under the home.
	Files map[string]string `yaml:"files" json:"files,omitempty"`
	// SystemFiles has files in a folder under /etc, which the agent cannot change. Only `sandstile run`
	// can write them, so whatever signs the agent in belongs in Env or Files.
	SystemFiles map[string]string `yaml:"system_files" json:"system_files,omitempty"`
}

// A SessionCredential is what a sandbox may know about one of its session's credentials.
type SessionCredential struct {
	Profile string         `json:"profile"`
	StandIn inject.StandIn `json:"stand_in"`
	BaseURL string         `json:"base_url,omitempty"`
	Region  string         `json:"region,omitempty"`
	Project string         `json:"project,omitempty"`
}

// A Sandbox holds the values that an agent's templates are filled with.
type Sandbox struct {
	Credentials  []SessionCredential // the session's
	Home         string
	Repositories []string // the folders of the copied repositories
	Task         string   // the instructions for a pull request or an issue, or ""
}

// values returns the values that every part of an entry can use.
func (s Sandbox) values(c SessionCredential) values {
	return values{"stand_in": string(c.StandIn), "base_url": c.BaseURL, "region": c.Region, "project": c.Project, "home": s.Home}
}

// Credential returns the first of the credentials that the agent can use.
func (d Definition) Credential(credentials []SessionCredential) (_ SessionCredential, found bool) {
	for _, credential := range credentials {
		if d.CanUse(credential.Profile) {
			return credential, true
		}
	}
	return SessionCredential{}, false
}

// AddTo adds the agent's variables and files for a sandbox to the maps of target, which must not be nil.
// A variable that must be removed gets the value "".
func (d Definition) AddTo(target Setup, sandbox Sandbox) error {
	credential, _ := d.Credential(sandbox.Credentials)
	v := sandbox.values(credential)
	var err error
	add := func(setup Setup) {
		if err == nil {
			err = target.add(setup, v)
		}
	}
	add(d.Setup)
	add(d.Profiles.Setup(credential.Profile))
	for _, folder := range sandbox.Repositories {
		v[repositoryValue] = folder
		add(d.EachRepository)
	}
	if sandbox.Task != "" {
		v[taskValue] = sandbox.Task
		add(d.WithTask)
	}
	if err != nil {
		return fmt.Errorf("the entry of the agent %s: %w", d.Name, err)
	}
	return nil
}

func (s Setup) add(templates Setup, v values) error {
	for name, text := range templates.Env {
		s.Env[name] = v.expand(text)
	}
	if err := addFiles(s.Files, templates.Files, v); err != nil {
		return err
	}
	return addFiles(s.SystemFiles, templates.SystemFiles, v)
}

func addFiles(files, templates map[string]string, v values) error {
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		earlier, text := files[name], v.expand(templates[name])
		switch {
		case earlier == "":
			files[name] = text
		case path.Ext(name) == ".json":
			// The first argument's values win.
			merged, err := home.MergeJSON([]byte(text), []byte(earlier))
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			files[name] = string(merged)
		default:
			files[name] = strings.TrimSuffix(earlier, "\n") + "\n" + text
		}
	}
	return nil
}
