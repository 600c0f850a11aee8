package inject

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/source"
)

// A Credential is a real value together with the routes that may carry it. It is safe for
// concurrent use, and printing it never shows the value.
type Credential struct {
	definition Definition
	profile    profile
	cache      *source.Cache // nil for a credential from Missing
	origins    *originSet    // nil unless the profile has a NamedOrigin
}

// Open validates d and returns its credential. A file or a command is not read until the value is
// needed, and the credential's health is [Failed] for as long as its source gives no token. The
// caller must call [Credential.Close].
func Open(d Definition) (*Credential, error) {
	p, err := d.compile()
	if err != nil {
		return nil, err
	}
	c := &Credential{definition: d, profile: *p, cache: source.NewCache(source.Config(d.Source), newParser(d, p))}
	if p.NamedOrigin != nil {
		c.origins = new(originSet)
	}
	return c, nil
}

// Load is like [Open], but it reads the source at once, and fails unless the source holds a token.
// An expired token is accepted, and so is a way to fetch one. Load waits for the source until ctx ends.
func Load(ctx context.Context, d Definition) (*Credential, error) {
	c, err := Open(d)
	if err != nil {
		return nil, err
	}
	if err := c.cache.Load(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("credential %q: %w", d.Name, err)
	}
	return c, nil
}

// Missing returns a placeholder for a credential that a session was given and that is no longer
// configured. Its targets stay intercepted, and requests to them fail with [ErrMissingCredential].
func Missing(name string, targets []allowlist.Target) *Credential {
	return &Credential{definition: Definition{Name: name}, profile: profile{targets: slices.Clone(targets)}}
}

func (c *Credential) isMissing() bool { return c.cache == nil }

// Close stops the source's command if it is running, and prevents it from running again.
func (c *Credential) Close() {
	if !c.isMissing() {
		c.cache.Close()
	}
}

// Name returns the credential's name.
func (c *Credential) Name() string { return c.definition.Name }

// Profile returns the name of the credential's built-in profile, or "" if it has none.
func (c *Credential) Profile() string { return c.definition.Profile }

// IsAI reports whether the credential is for an AI provider or a gateway to one. A request gets such a
// credential only in exchange for its stand-in.
func (c *Credential) IsAI() bool { return c.profile.isAI }

// AIHosts returns the hosts of an AI credential, or nil. They accept nothing but its routes from a session
// that has the credential, and no wildcard rule should cover them in other sessions.
func (c *Credential) AIHosts() []allowlist.Host { return c.profile.aiHosts() }

// Source returns where the credential is read from.
func (c *Credential) Source() Source { return c.definition.Source }

// Destinations returns those of [Credential.Targets] to which the credential itself may be sent.
func (c *Credential) Destinations() []allowlist.Target {
	return slices.DeleteFunc(c.Targets(), func(target allowlist.Target) bool {
		return !slices.ContainsFunc(c.profile.routes, func(r route) bool { return r.target == target })
	})
}

// Targets returns the hosts and ports of the credential's routes, including those that pass without it.
func (c *Credential) Targets() []allowlist.Target { return slices.Clone(c.profile.targets) }

// IsIn reports whether text contains the current or the previous real value, in any form that
// would be masked in a reply. It ignores a value that is too short to be a secret. Like
// [Credential.Status], it reads the source if that is due.
func (c *Credential) IsIn(ctx context.Context, text []byte) bool {
	if c.isMissing() {
		return false
	}
	value := c.cache.Get(ctx).Value
	return value != nil && value.Masker.Contains(text, source.MinSecretLength)
}
