package signin

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/files/textfile"
)

// This file finds out which ways are open on this machine, and which ones the user's environment shows.

// An option is a way that the user can choose here.
type option struct {
	way
	profile   string
	source    inject.Source // the way's file or command
	variables variables
	isNoticed bool // whether it takes its values from variables without asking
}

// findOptions returns the options for some profiles on the system goos. A noticed way is there twice, once
// at the start with its values. It reads no sign-in and runs no command, because the user has not chosen yet.
func findOptions(env *command.Env, profiles []string, goos string) []option {
	var noticed, plain []option
	for _, profile := range profiles {
		variables := readVariables(env, providers[profile].settings)
		for _, w := range providers[profile].ways {
			o := option{way: w, profile: profile, source: inject.Source{File: w.file.find(env), Command: w.command}, variables: variables}
			if !o.isAvailable(goos) {
				continue
			}
			plain = append(plain, o)
			if variables.show(w) {
				o.isNoticed, o.isRare = true, false
				noticed = append(noticed, o)
			}
		}
	}
	return append(noticed, plain...)
}

func (o option) isAvailable(goos string) bool {
	switch {
	case o.goos != "":
		return o.goos == goos
	case o.command != nil:
		_, err := exec.LookPath(o.command[0])
		return err == nil
	}
	return o.file.name == "" || o.source.File != ""
}

// label describes the option. It shows only values that are valid, since any other may be a misplaced secret.
func (o option) label() string {
	var details []string
	if o.source.File != "" {
		details = append(details, o.source.File)
	}
	if !o.isNoticed {
		if o.paste != "" && !o.isRare {
			return "Paste " + o.title
		}
		return strings.Join(append([]string{"Use " + o.title}, details...), ", from ")
	}
	for _, p := range o.parameters {
		if value, err := o.check(p, o.variables.expand(p.values)); err == nil && value != "" {
			details = append(details, cmp.Or(hostOf(value), value))
		}
	}
	switch {
	case o.variables.inSettings[o.variable] != "" && o.variables.get(o.variable) != "":
		details = append(details, "a copy of "+o.variable+" from "+o.variables.settingsFile)
	case o.variables.get(o.variable) != "":
		details = append(details, o.variable)
	}
	return strings.TrimSuffix("Use "+o.title+", as in your environment: "+strings.Join(details, ", "), ": ")
}

// check returns a parameter's value as it is to be saved. Its errors never quote the value.
func (o option) check(p parameter, value string) (string, error) {
	if value == "" {
		return "", nil
	}
	if p.isFile {
		if value = findFile(o.variables.env, value); value == "" {
			return "", errors.New("there is no such file")
		}
	}
	d := o.definition("new")
	if o.paste != "" {
		d.Source.Env = "KEY"
	}
	for _, other := range o.parameters {
		*other.field(&d) = other.example
	}
	*p.field(&d) = value
	if err := d.Validate(); err != nil {
		return "", errors.Unwrap(err) // This leaves out the made-up name.
	}
	return value, nil
}

func (o option) definition(name string) inject.Definition {
	return inject.Definition{Name: name, Profile: o.profile, Source: o.source, Header: o.header}
}

// hostOf returns the host of an https URL, with its port if it has one, or else "".
func hostOf(text string) string {
	if u, err := url.Parse(text); err == nil && u.Scheme == "https" {
		return strings.ToLower(strings.TrimSuffix(u.Host, ":443"))
	}
	return ""
}

// variables are those that the user's own agent would see.
type variables struct {
	env          *command.Env
	settingsFile string
	inSettings   map[string]string
}

func readVariables(env *command.Env, settings agentFile) variables {
	v := variables{env: env, settingsFile: settings.find(env)}
	if text, err := textfile.Read(v.settingsFile); err == nil {
		var content struct {
			Env map[string]json.RawMessage `json:"env"`
		}
		_ = json.Unmarshal([]byte(text), &content) // A broken file only shows nothing.
		v.inSettings = map[string]string{}
		for name, raw := range content.Env {
			value := string(raw) // A number or a boolean stays as it is.
			_ = json.Unmarshal(raw, &value)
			v.inSettings[name] = value
		}
	}
	return v
}

func (v variables) raw(name string) string {
	return strings.TrimSpace(cmp.Or(v.inSettings[name], v.env.Getenv(name)))
}

// get returns "" for a switch that is off, and for a stand-in that `sandstile env` has exported.
func (v variables) get(name string) string {
	value := v.raw(name)
	if slices.Contains([]string{"0", "false", "null"}, value) || inject.ContainsStandIn(value) {
		return ""
	}
	return value
}

// show reports whether the variables show that the user works in the way w.
func (v variables) show(w way) bool {
	return len(w.when) > 0 && !inject.ContainsStandIn(v.raw(w.variable)) &&
		!slices.ContainsFunc(w.when, func(name string) bool { return v.get(name) == "" }) &&
		!slices.ContainsFunc(w.unless, func(name string) bool { return v.raw(name) != "" })
}

// expand returns the first of the texts whose variables are all set, or "".
func (v variables) expand(texts []string) string {
	for _, text := range texts {
		isComplete := true
		value := os.Expand(text, func(name string) string {
			isComplete = isComplete && v.get(name) != ""
			return v.get(name)
		})
		if isComplete {
			return value
		}
	}
	return ""
}

// find returns the file's absolute path, or "" if there is no such file.
func (f agentFile) find(env *command.Env) string {
	if f.name == "" {
		return ""
	}
	return findFile(env, filepath.Join(cmp.Or(env.Getenv(f.folderVariable), f.folder), f.name))
}

func findFile(env *command.Env, path string) string {
	path, err := env.ExpandHome(path)
	if err != nil {
		return ""
	}
	path, _ = filepath.Abs(path)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return path
}
