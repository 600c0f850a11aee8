package inject

import (
	"context"
	"maps"
	"slices"
)

// Env returns the variables that give a sandbox its stand-ins, and that keep its
// agent from side requests. Of the keys for one agent, it uses the first.
//
// Some name the plan that a source is signed in to. Env reads no source, so call it after
// [Keyring.Files], which does.
func (k Keyring) Env() map[string]string {
	env := map[string]string{}
	for _, key := range slices.Backward(k) {
		for _, name := range key.Credential.profile.OutrankedBy {
			delete(env, name)
		}
		data := key.templateData()
		for name, text := range key.Credential.profile.Env {
			env[name] = text.fill(data)
		}
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// Files is like Env, for files by their path under the sandbox's home. Some name
// the account that a source is signed in to now, so it reads a source that is due,
// but waits no longer than ctx lasts.
func (k Keyring) Files(ctx context.Context) map[string]string {
	files := map[string]string{}
	for _, key := range slices.Backward(k) {
		c := key.Credential
		if len(c.profile.SignIn.Facts) > 0 {
			c.supply.current(ctx)
		}
		data := key.templateData()
		for name, text := range c.profile.Files {
			files[name] = text.fill(data)
		}
	}
	return files
}

// templateData has the facts of the sign-in that was read last, if there is one.
func (key Key) templateData() templateData {
	data := templateData{StandIn: string(key.StandIn)}
	if c := key.Credential; !c.missing() {
		if v := c.supply.known().value; v != nil {
			data.Facts = v.facts
		}
	}
	return data
}

// Variables returns the names of the variables that may hold the real value, or
// that the agent would use in place of its stand-in. A sandbox must inherit none
// of them.
func (c *Credential) Variables() []string {
	names := slices.Concat(c.profile.Unset, c.profile.OutrankedBy)
	for name, text := range c.profile.Env {
		if text.hasStandIn() {
			names = append(names, name)
		}
	}
	if source := c.Source().Env; source != "" {
		names = append(names, source)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
