package api

import (
	"strings"
	"time"

	"github.com/sandstile/sandstile/inject"
)

type SecretSearch struct {
	Text []byte `json:"text" doc:"In base64"`
}

type SecretSearchResult struct {
	Holds string `json:"holds" doc:"Like \"the credential claude\"; empty if it has none"`
}

// A Credential is all that may be shown of one.
type Credential struct {
	Name    string        `json:"name"`
	Profile string        `json:"profile" doc:"Empty for a user-defined credential"`
	Hosts   []string      `json:"hosts" nullable:"false" doc:"Each with its port, unless that is 443"`
	Source  string        `json:"source" doc:"Where it is read from; a command without its arguments"`
	File    string        `json:"file,omitempty" doc:"That source, if it is a file"`
	Health  inject.Health `json:"health" enum:"ok,stale,rejected,expired,failed"`
	Detail  string        `json:"detail" doc:"What is wrong, and what to do"`
	Expires time.Time     `json:"expires,omitzero" required:"false" doc:"If the source says"`
}

// Agent returns the agent that the credential serves, or "" if it is user-defined.
func (c Credential) Agent() string { return AgentOf(c.Profile) }

// AgentOf relies on the names of the profiles, which start with their agent's.
func AgentOf(profile string) string {
	agent, _, _ := strings.Cut(profile, "-")
	return agent
}
