package inject

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/source"
)

// StandInPrefix is "sandstile_". It starts every stand-in, so that a stand-in is easy to recognise.
const StandInPrefix = source.StandInPrefix

// A StandIn is the token that a sandbox holds in place of a real credential. It is worthless outside
// the [Keyring] of its session.
type StandIn string

// NewStandIn returns [StandInPrefix] followed by 130 random bits as text.
func NewStandIn() StandIn {
	return StandIn(StandInPrefix + strings.ToLower(rand.Text()))
}

// ContainsStandIn reports whether text has something in the form of a stand-in.
func ContainsStandIn(text string) bool { return source.StandInPattern.MatchString(text) }

// Env returns the environment variables that give a sandbox its stand-ins, and that turn off its
// agent's background requests. If several keys are for the same agent, the first one wins.
//
// Some variables name the plan of the signed-in account. Env does not read any source, so call
// [Keyring.Files] first to bring that plan up to date.
func (k Keyring) Env() map[string]string {
	env := map[string]string{}
	for _, key := range slices.Backward(k) {
		p := &key.Credential.profile
		for _, name := range p.OverriddenBy {
			delete(env, name)
		}
		data := key.templateData()
		for name, text := range p.Env {
			env[name] = text.expand(data)
		}
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// Files returns the files that give a sandbox its stand-ins and its agent's settings, by their paths
// relative to the sandbox's home directory. If several keys are for the same agent, the first one wins.
//
// Some files name the signed-in account, so Files reads a source that is due. It waits for the source
// until ctx ends at the latest.
func (k Keyring) Files(ctx context.Context) map[string]string {
	files := map[string]string{}
	for _, key := range slices.Backward(k) {
		c := key.Credential
		if len(c.profile.SignIn.Metadata) > 0 {
			c.cache.Get(ctx)
		}
		data := key.templateData()
		for name, text := range c.profile.Files {
			files[name] = text.expand(data)
		}
	}
	return files
}

// BaseURL returns the URL, without a final slash, under which a built-in profile's API is. It is in the
// form that the provider's own SDK takes, and is "" for a credential that has no such URL.
func (c *Credential) BaseURL() string { return c.profile.values["base_url"] }

// templateData returns the key's stand-in, and the metadata from the last good read of its source.
func (key Key) templateData() templateData {
	p := &key.Credential.profile
	data := templateData{standIn: p.TokenPrefix + string(key.StandIn), values: p.values}
	if c := key.Credential; !c.isMissing() {
		if value := c.cache.Peek().Value; value != nil {
			data.metadata = value.Metadata
		}
	}
	return data
}

// Variables returns the sorted names of the environment variables that may hold the real value, or
// that the agent would use instead of its stand-in. A sandbox must not inherit any of them.
func (c *Credential) Variables() []string {
	names := slices.Concat(c.profile.Unset, c.profile.OverriddenBy)
	for name, text := range c.profile.Env {
		if text.containsStandIn() {
			names = append(names, name)
		}
	}
	if name := c.Source().Env; name != "" {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
