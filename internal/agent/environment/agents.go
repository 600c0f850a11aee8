package environment

import (
	"maps"
	"slices"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
)

// describeKeys returns what an agent's entry may use of each key that has a built-in profile.
func describeKeys(keys inject.Keyring) (credentials []agent.SessionCredential) {
	for _, key := range keys {
		if c := key.Credential; c.Profile() != "" && c.IsAI() {
			credentials = append(credentials, agent.SessionCredential{Profile: c.Profile(), StandIn: key.StandIn, BaseURL: c.BaseURL(), Region: c.Region(), Project: c.Project()})
		}
	}
	return credentials
}

// AddAgents adds the variables and home files of some agents, which get e's credentials. It returns their
// system files, for a caller that can write those.
func (e *Environment) AddAgents(agents agent.Set, sandbox agent.Sandbox) (systemFiles map[string]string, _ error) {
	sandbox.Credentials = e.AgentCredentials
	setup := agent.Setup{Env: map[string]string{}, Files: map[string]string{}, SystemFiles: map[string]string{}}
	maps.Copy(setup.Files, e.Files)
	for _, d := range agents {
		if err := d.AddTo(setup, sandbox); err != nil {
			return nil, err
		}
	}
	e.Files = setup.Files
	for _, name := range slices.Sorted(maps.Keys(setup.Env)) {
		e.Unset = slices.DeleteFunc(e.Unset, func(other string) bool { return other == name })
		if value := setup.Env[name]; value != "" {
			e.Env[name] = value
		} else {
			delete(e.Env, name)
			e.Unset = append(e.Unset, name)
		}
	}
	return setup.SystemFiles, nil
}
