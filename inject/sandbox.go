package inject

import (
	"context"
	"slices"
)

// Env returns the variables that give a sandbox its stand-ins, and that keep its
// agent from side requests. Of the keys for one agent, it uses the first.
func (k Keyring) Env() map[string]string {
	env := map[string]string{}
	for _, key := range slices.Backward(k) {
		for _, name := range key.Credential.profile.OutrankedBy {
			delete(env, name)
		}
		for name, text := range key.Credential.profile.Env {
			env[name] = text.fill(templateData{StandIn: string(key.StandIn)})
		}
	}
	return env
}

// Files is like Env, for files by their path under the sandbox's home. Some name
// the account that a source is signed in to now, so it waits for a command that
// is due, but no longer than ctx lasts.
func (k Keyring) Files(ctx context.Context) map[string]string {
	files := map[string]string{}
	for _, key := range slices.Backward(k) {
		c, data := key.Credential, templateData{StandIn: string(key.StandIn)}
		if len(c.profile.SignIn.Facts) > 0 {
			data.Facts = c.supply.current(ctx).facts
		}
		for name, text := range c.profile.Files {
			files[name] = text.fill(data)
		}
	}
	return files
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
