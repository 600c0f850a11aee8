package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
)

// This file finds the credentials that apply when the configuration has no credentials key.

// An envCredential is a variable that holds a key for one AI provider alone. A cloud's credentials and a
// general GitHub token open much more, so they are never taken unasked.
type envCredential struct {
	name, profile, variable string
	// gatewayVariable, if it is set, says where the provider's clients send this key.
	gatewayVariable string
	needsGateway    bool
}

var envCredentials = []envCredential{
	{name: "claude", profile: "claude-gateway", variable: "ANTHROPIC_AUTH_TOKEN", gatewayVariable: "ANTHROPIC_BASE_URL", needsGateway: true},
	{name: "claude", profile: "claude-api-key", variable: "ANTHROPIC_API_KEY", gatewayVariable: "ANTHROPIC_BASE_URL"},
	{name: "claude", profile: "claude-oauth", variable: "CLAUDE_CODE_OAUTH_TOKEN"},
	{name: "codex", profile: "codex-api-key", variable: "OPENAI_API_KEY", gatewayVariable: "OPENAI_BASE_URL"},
	{name: "gemini", profile: "gemini-api-key", variable: "GEMINI_API_KEY", gatewayVariable: "GOOGLE_GEMINI_BASE_URL"},
	{name: "copilot", profile: "copilot", variable: "COPILOT_GITHUB_TOKEN"},
}

// EnvCredentials returns the credentials that are taken from the environment when the configuration has no
// credentials key, each with the gateway that the environment names for it. If several with one name are
// set, the first one is used.
func EnvCredentials() []inject.Definition {
	var definitions []inject.Definition
	for _, c := range envCredentials {
		d := inject.Definition{Name: c.name, Profile: c.profile, Source: inject.Source{Env: c.variable}}
		if gateway := strings.TrimRight(strings.TrimSpace(os.Getenv(c.gatewayVariable)), "/"); gateway != BaseURL(d) {
			d.BaseURL = gateway
		}
		if d.BaseURL != "" || !c.needsGateway {
			definitions = append(definitions, d)
		}
	}
	return definitions
}

// BaseURL returns where a credential's API is, or "" if d is invalid.
func BaseURL(d inject.Definition) string {
	credential, err := inject.Open(d) // This runs no command and reads no file.
	if err != nil {
		return ""
	}
	defer credential.Close()
	return credential.BaseURL()
}

func (c *Config) addEnvCredentials() {
	for _, d := range EnvCredentials() {
		if strings.TrimSpace(os.Getenv(d.Source.Env)) != "" && !c.hasCredential(d.Name) {
			c.Credentials = append(c.Credentials, d)
		}
	}
}

// checkEnvCredentials is for the credentials that come from the environment, and so have no line in the file.
// If a key's gateway cannot be used, the key is left out with a warning. It must not go to the provider
// instead, and the variables may be meant for another program, so serve still starts.
func (l *loader) checkEnvCredentials(root value) error {
	if key, _ := findPair(root.node, credentialsKey); key != nil {
		return nil
	}
	var usable []inject.Definition
	for _, d := range l.Credentials {
		err := l.checkCredentialHosts(d)
		if d.BaseURL != "" && slices.ContainsFunc(os.Environ(), inject.ContainsStandIn) {
			err = errors.New("`sandstile env` has set this shell up, so start serve from another one")
		}
		switch {
		case err == nil:
			usable = append(usable, d)
		case d.BaseURL == "" || slices.Contains(l.DefaultSession.Credentials, d.Name):
			return fmt.Errorf("%s: %w", l.File, err)
		default:
			i := slices.IndexFunc(envCredentials, func(c envCredential) bool { return c.variable == d.Source.Env })
			l.Warnings = append(l.Warnings, fmt.Sprintf("%s is not used, because of the gateway in %s: %v", d.Source.Env, envCredentials[i].gatewayVariable, err))
		}
	}
	l.Credentials = usable
	return nil
}
