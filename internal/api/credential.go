package api

import (
	"time"

	"github.com/sandstile/sandstile/inject"
)

// A Credential describes a configured credential. It never includes the secret.
type Credential struct {
	Name    string        `json:"name"`
	Profile string        `json:"profile" doc:"The name of the built-in profile, or empty for a user-defined credential"`
	Hosts   []string      `json:"hosts" nullable:"false" doc:"The hosts that the credential is sent to, each with its port unless the port is 443"`
	Source  string        `json:"source" doc:"Where the secret is read from. A command is shown without its arguments"`
	File    string        `json:"file,omitempty" doc:"The path of the source, if the source is a file"`
	Health  inject.Health `json:"health" enum:"ok,stale,rejected,expired,failed"`
	Detail  string        `json:"detail" doc:"What is wrong with the credential, and how to fix it"`
	Expires time.Time     `json:"expires,omitzero" required:"false" doc:"When the secret expires, if its source gives a time"`
	Renews  bool          `json:"renews,omitempty" doc:"Whether the credential has a renew command"`
}

// A SecretSearch asks whether a text contains a real credential or the admin token.
type SecretSearch struct {
	Text []byte `json:"text" doc:"The text to search, in base64"`
}

// A SecretSearchResult names the secret that a [SecretSearch] found.
type SecretSearchResult struct {
	Holds string `json:"holds" doc:"The secret that the text contains, such as \"the credential claude\", or empty if it contains none"`
}
