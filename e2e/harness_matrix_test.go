//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// This file describes the agents and the providers for agent_matrix_test.go. Each one's own file
// has its values.

// A providerCase is one way to reach a model: a credential, and the mock that it leads to.
type providerCase struct {
	// name is also the credential's name.
	name string
	// credential has the credential's other keys, like "profile: claude-api-key, file: ~/key". The file
	// ~/key holds realKey. Any other secret must contain realKey too, so that the tests find it if it leaks.
	credential string
	// setUp, if set, starts the hosts that are not among providerHosts, and writes the credential's files.
	// The hosts take their replies from p.
	setUp func(p *fakeProvider)
	// backend, if set, is a host that the configuration must list under upstream.backends.
	backend string

	// modelURL is a route that takes requests to a model.
	modelURL string
	// toolBody is a request there that needs the rule tool:web_search, and urlBody one that has the
	// provider fetch a URL on unlistedHost.
	toolBody, urlBody string
}

const (
	unlistedHost = "unlisted.example.com"

	anthropicToolBody = `{"model":"m","tools":[{"type":"web_search_20250305","name":"web_search"}]}`
	anthropicURLBody  = `{"model":"m","messages":[{"role":"user","content":[{"type":"image","source":{"type":"url","url":"https://` + unlistedHost + `/a.png"}}]}]}`
	openAIToolBody    = `{"model":"m","tools":[{"type":"web_search"}]}`
	openAIURLBody     = `{"model":"m","input":[{"role":"user","content":[{"type":"input_image","image_url":"https://` + unlistedHost + `/a.png"}]}]}`
)

// An agentCase is an agent, with the providers that it supports.
type agentCase struct {
	// name is the agent's name for `sandstile run`, and its program's.
	name string
	// packages are globs for the folders under node_modules that the program needs.
	packages string
	// libraries names the system's shared libraries that are needed by what the program starts or loads.
	libraries string
	// config, if set, returns further keys of the configuration.
	config func(testing.TB) string
	// args go before the prompt.
	args string
	// shellCall returns the call of the agent's tool that runs a shell command.
	shellCall func(command string) toolCall
	providers []providerCase
	// moreTests are subtests that reuse the engine and the agent's image. They run in parallel with the
	// providers' subtests, so they must not change p. A prompt that has callID gets no tool call.
	moreTests map[string]func(m *machine, p *fakeProvider)
}

// configureProviders starts the providers' mocks, and writes a configuration with their credentials.
func configureProviders(m *machine, providers []providerCase, config string) *fakeProvider {
	p := startFakeProvider(m)
	m.writeFile("key", realKey)
	var credentials, backends []string
	for _, provider := range providers {
		if provider.setUp != nil {
			provider.setUp(p)
		}
		if provider.backend != "" {
			backends = append(backends, fmt.Sprintf("{host: %s, url: https://%[1]s}", provider.backend))
		}
		credentials = append(credentials, fmt.Sprintf("{name: %s, %s}", provider.name, provider.credential))
	}
	m.writeFile(configFile, "credentials: ["+strings.Join(credentials, ", ")+"]\nupstream: {backends: ["+strings.Join(backends, ", ")+"]}\n"+config)
	return p
}

// providersOf returns each of the agents' providers once.
func providersOf(agents []agentCase) (providers []providerCase) {
	for _, agent := range agents {
		for _, provider := range agent.providers {
			if !slices.ContainsFunc(providers, func(other providerCase) bool { return other.name == provider.name }) {
				providers = append(providers, provider)
			}
		}
	}
	return providers
}

// importAgentImage builds an image with Node and one agent, under the agent's name.
func (m *machine) importAgentImage(agent agentCase) {
	m.t.Helper()
	modules, program := splitAtModules(m.t, agent.name)
	m.importImage(agent.name, []string{"git", "bash", "curl"}, `mkdir -p opt/node_modules usr/bin
		(cd `+shellQuote(modules)+` && tar -c --exclude=codex-resources --exclude='*.map' --exclude='*.d.ts' `+agent.packages+`) | tar -xC opt/node_modules
		for library in $(ldd `+shellQuote(modules+"/"+program)+` 2>/dev/null | grep -o ' /lib[^ ]*'); do cp -L --parents $library .; done
		for library in `+agent.libraries+`; do cp -L --parents /lib/$(uname -m)-linux-gnu/$library .; done
		ln -s /opt/node_modules/`+program+` usr/local/bin/`+agent.name+`; ln -s /bin/env usr/bin/; ln -s /usr/local/bin/bash bin/
		echo node:x:1000:1000::/home/node:/bin/bash >etc/passwd
		`+addNodeScript(m.t))
}

// splitAtModules returns the folder node_modules that has a program, and the program's path in there.
func splitAtModules(t testing.TB, name string) (modules, program string) {
	const folder = "/node_modules"
	prefix, program, _ := strings.Cut(programPath(t, name), folder+"/")
	return prefix + folder, program
}
