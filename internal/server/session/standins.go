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

// assignCredentials returns the named credentials for a session, each with a stand-in. A credential
// that the session has already keeps its stand-in.
//
// If names is nil, the session gets each provider's only credential. It then also keeps any credential
// that is missing from the configuration, so that the hosts of that credential stay closed.
func (o *Options) assignCredentials(current []store.Credential, names []string) ([]store.Credential, error) {
	keepMissing := names == nil
	if names == nil {
		names = o.unambiguousCredentials()
	}
	assigned := slices.DeleteFunc(slices.Clone(current), func(c store.Credential) bool {
		keep := slices.Contains(names, c.Name) || keepMissing && o.findCredential(c.Name) == nil
		return !keep
	})
	for _, name := range names {
		if o.findCredential(name) == nil {
			return nil, UnknownCredentialError(name, o.credentialNames())
		}
		if !slices.ContainsFunc(assigned, func(c store.Credential) bool { return c.Name == name }) {
			assigned = append(assigned, store.Credential{Name: name, StandIn: inject.NewStandIn()})
		}
	}
	return o.withCurrentDefinitions(assigned), nil
}

func (o *Options) credentialNames() (names []string) {
	for _, credential := range o.Credentials {
		names = append(names, credential.Name())
	}
	return names
}

// UnknownCredentialError returns the error for a name that is not among those of the known credentials.
func UnknownCredentialError(name string, known []string) error {
	hint := "serve was started with none"
	if len(known) > 0 {
		hint = "serve has " + JoinNames(known)
	}
	return Errorf(ErrInvalid, "there is no credential %+.80q: %s", name, hint)
}

// withCurrentDefinitions returns a copy of a session's credentials, with the targets and variables
// that they are configured with added. Those are then still known if a credential goes missing.
func (o *Options) withCurrentDefinitions(credentials []store.Credential) []store.Credential {
	credentials = slices.Clone(credentials)
	for i := range credentials {
		stored := &credentials[i]
		configured := o.findCredential(stored.Name)
		if configured == nil {
			continue
		}
		stored.Variables = union(stored.Variables, configured.Variables()...)
		for _, target := range configured.Targets() {
			stored.Targets = union(stored.Targets, target.String())
		}
	}
	return credentials
}

// union returns a new sorted slice without duplicates.
func union(set []string, more ...string) []string {
	all := slices.Concat(set, more)
	slices.Sort(all)
	return slices.Compact(all)
}

// keyring pairs a session's stand-ins with the configured credentials. A target that has lost its
// credential gets an [inject.Missing] one, so that its requests fail instead of being tunnelled.
func (o *Options) keyring(session store.Session) (inject.Keyring, error) {
	var keyring inject.Keyring
	for _, stored := range session.Credentials {
		var currentTargets, lostTargets []allowlist.Target
		if configured := o.findCredential(stored.Name); configured != nil {
			keyring = append(keyring, inject.Key{Credential: configured, StandIn: stored.StandIn})
			currentTargets = configured.Targets()
		}
		for _, text := range stored.Targets {
			target, err := allowlist.ParseTarget(text, 0)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(currentTargets, target) {
				lostTargets = append(lostTargets, target)
			}
		}
		if len(lostTargets) > 0 {
			o.Observer.CredentialMissing(session.Name, stored.Name)
			keyring = append(keyring, inject.Key{Credential: inject.Missing(stored.Name, lostTargets), StandIn: stored.StandIn})
		}
	}
	return keyring, nil
}

// sideHosts returns the side hosts of the agents that can use one of the keys.
func (o *Options) sideHosts(keys inject.Keyring) (hosts []allowlist.Host) {
	for _, d := range o.Agents {
		if !slices.ContainsFunc(keys, func(key inject.Key) bool { return d.CanUse(key.Credential.Profile()) }) {
			continue
		}
		for _, name := range d.SideHosts {
			host, _ := allowlist.ParseHost(name) // The entry has been checked.
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// providerOf returns the first word of an AI profile's name, such as "gemini", which all profiles for the
// same models share. It returns "" for any other credential.
func providerOf(credential *inject.Credential) string {
	if !credential.IsAI() {
		return ""
	}
	provider, _, _ := strings.Cut(credential.Profile(), "-")
	return provider
}

// credentialsByProvider returns the names of the credentials that have an AI profile.
func (o *Options) credentialsByProvider() map[string][]string {
	names := map[string][]string{}
	for _, credential := range o.Credentials {
		if provider := providerOf(credential); provider != "" {
			names[provider] = append(names[provider], credential.Name())
		}
	}
	return names
}

// unambiguousCredentials returns the name of each credential that is the only one for its provider.
// Several credentials for one provider may belong to different people, so none of them is chosen.
func (o *Options) unambiguousCredentials() (names []string) {
	byProvider := o.credentialsByProvider()
	for _, credential := range o.Credentials {
		if len(byProvider[providerOf(credential)]) == 1 {
			names = append(names, credential.Name())
		}
	}
	return names
}

// DefaultWarnings returns a warning for each provider that the default session has no credential for,
// because the configuration has several and chooses none.
func (r *Registry) DefaultWarnings() []string {
	s := r.lookUp(api.DefaultSession)
	if s == nil || !s.stored.FromConfig {
		return nil
	}
	return r.options().ambiguityWarnings(s.stored, nil)
}

// ambiguityWarnings returns a warning for each provider that a session has no credential for, because
// there are several and none was requested.
func (o *Options) ambiguityWarnings(stored store.Session, requested []string) (warnings []string) {
	remedy := "open the session with one of them named (--credential NAME, or credentials in the API)"
	if stored.FromConfig {
		requested = o.Default.Credentials
		remedy = "name one under default_session.credentials in the configuration"
	}
	if requested != nil {
		return nil
	}
	byProvider := o.credentialsByProvider()
	for _, provider := range slices.Sorted(maps.Keys(byProvider)) {
		if names := byProvider[provider]; len(names) > 1 {
			warnings = append(warnings, fmt.Sprintf("the session %s has no credential for %s, because there are several (%s): %s", stored.Name, provider, JoinNames(names), remedy))
		}
	}
	return warnings
}

// JoinNames joins the first few names for a message, and counts the others.
func JoinNames(names []string) string {
	const maxShown = 8
	if len(names) <= maxShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], ", "), len(names)-maxShown)
}
