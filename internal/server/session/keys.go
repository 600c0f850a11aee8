package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// giveKeys returns the keys for the named credentials, keeping the stand-ins of
// those that the session has. Nil names mean each agent's only credential, and
// then a key whose credential is missing stays too, so that its hosts stay closed.
func (o *Options) giveKeys(has []store.Key, names []string) ([]store.Key, error) {
	keepMissing := names == nil
	if names == nil {
		names = o.onlyCredentials()
	}
	keys := slices.DeleteFunc(slices.Clone(has), func(key store.Key) bool {
		stays := slices.Contains(names, key.Credential) || keepMissing && o.credential(key.Credential) == nil
		return !stays
	})
	for _, name := range names {
		if o.credential(name) == nil {
			return nil, Errorf(ErrInvalid, "there is no credential %+.80q: %s", name, o.knownCredentials())
		}
		if !slices.ContainsFunc(keys, func(key store.Key) bool { return key.Credential == name }) {
			keys = append(keys, store.Key{Credential: name, StandIn: inject.NewStandIn()})
		}
	}
	return o.withCurrentDefinitions(keys), nil
}

// withCurrentDefinitions adds to each key the targets and variables that its
// credential has now, so that they are still known if it goes missing.
func (o *Options) withCurrentDefinitions(keys []store.Key) []store.Key {
	keys = slices.Clone(keys)
	for i := range keys {
		key := &keys[i]
		if credential := o.credential(key.Credential); credential != nil {
			key.Variables = union(key.Variables, credential.Variables()...)
			for _, target := range credential.Targets() {
				key.Targets = union(key.Targets, target.String())
			}
		}
	}
	return keys
}

// union returns a new sorted slice with no repeats.
func union(set []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(set, more))))
}

// keyedHost returns the one host that rule names, if one of keys is for it.
func keyedHost(keys []store.Key, rule allowlist.Rule) (allowlist.Host, bool) {
	named, ok := rule.Target(0)
	if !ok {
		return allowlist.Host{}, false
	}
	for _, key := range keys {
		for _, text := range key.Targets {
			if target, err := allowlist.ParseTarget(text, 0); err == nil && target.Host == named.Host {
				return named.Host, true
			}
		}
	}
	return allowlist.Host{}, false
}

// keyring pairs stored keys with the credentials. A target whose credential has
// gone gets a missing one, so that it is never tunnelled instead.
func (o *Options) keyring(session string, keys []store.Key) (inject.Keyring, error) {
	var ring inject.Keyring
	for _, key := range keys {
		var served, orphaned []allowlist.Target
		if credential := o.credential(key.Credential); credential != nil {
			ring, served = append(ring, inject.Key{Credential: credential, StandIn: key.StandIn}), credential.Targets()
		}
		for _, text := range key.Targets {
			target, err := allowlist.ParseTarget(text, 0)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(served, target) {
				orphaned = append(orphaned, target)
			}
		}
		if len(orphaned) > 0 {
			o.Observer.CredentialMissing(session, key.Credential)
			ring = append(ring, inject.Key{Credential: inject.Missing(key.Credential, orphaned), StandIn: key.StandIn})
		}
	}
	return ring, nil
}

func (o *Options) credential(name string) *inject.Credential {
	for _, credential := range o.Credentials {
		if credential.Name() == name {
			return credential
		}
	}
	return nil
}

// credentialsByAgent returns the names of the credentials that have a profile.
func (o *Options) credentialsByAgent() map[string][]string {
	names := map[string][]string{}
	for _, credential := range o.Credentials {
		if agent := api.AgentOf(credential.Profile()); agent != "" {
			names[agent] = append(names[agent], credential.Name())
		}
	}
	return names
}

// onlyCredentials returns those that a session gets if it names none. Where several serve one
// agent they may be different people's, so none of them is among these.
func (o *Options) onlyCredentials() (names []string) {
	byAgent := o.credentialsByAgent()
	for _, credential := range o.Credentials {
		if len(byAgent[api.AgentOf(credential.Profile())]) == 1 {
			names = append(names, credential.Name())
		}
	}
	return names
}

// withheldCredentials returns a warning for each agent that a session has no credential for,
// because it named none and there are several. Named is what its spec asked for.
func (o *Options) withheldCredentials(stored store.Session, named []string) (warnings []string) {
	remedy := "open the session with one of them named (--credential NAME, or credentials in the API)"
	if stored.Configured {
		named, remedy = o.Default.Credentials, "name one under default_session.credentials in the configuration"
	}
	if named != nil {
		return nil
	}
	byAgent := o.credentialsByAgent()
	for _, agent := range slices.Sorted(maps.Keys(byAgent)) {
		if names := byAgent[agent]; len(names) > 1 {
			warnings = append(warnings, fmt.Sprintf("the session %s has no credential for %s, because there are several (%s): %s", stored.Name, agent, ListNames(names), remedy))
		}
	}
	return warnings
}

// ListNames joins the first few of names for a message, and counts the others.
func ListNames(names []string) string {
	const most = 8
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func (o *Options) knownCredentials() string {
	var names []string
	for _, credential := range o.Credentials {
		names = append(names, credential.Name())
	}
	if len(names) == 0 {
		return "serve was started with none"
	}
	return "serve has " + ListNames(names)
}
