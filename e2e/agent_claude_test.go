//go:build e2e

package e2e

import (
	"slices"
	"time"
)

var claudeCase = agentCase{
	name: "claude", packages: "@anthropic-ai/claude-code",
	shellCall: func(command string) toolCall {
		return toolCall{name: "Bash", input: `{"command":` + jsonString(command) + `}`}
	},
	providers: slices.Concat([]providerCase{anthropicProvider, claudeOAuthProvider, claudeGatewayProvider, foundryProvider}, bedrockProviders, vertexProviders),
}

var anthropicProvider = providerCase{
	name: "anthropic", credential: "profile: claude-api-key, file: ~/key",
	modelURL: "https://api.anthropic.com/v1/messages", toolBody: anthropicToolBody, urlBody: anthropicURLBody,
}

var claudeOAuthProvider = providerCase{
	name: "claude-oauth", credential: "profile: claude-oauth, file: ~/claude-sign-in",
	setUp: func(p *fakeProvider) {
		p.machine.writeFile("claude-sign-in", claudeOAuth.sourceContent(realKey, time.Now().Add(8*time.Hour)))
	},
	modelURL: "https://api.anthropic.com/v1/messages", toolBody: anthropicToolBody, urlBody: anthropicURLBody,
}

// claudeGatewayProvider is a gateway on a company's private network that takes a bearer token, as LiteLLM does.
var claudeGatewayProvider = providerCase{
	name: "claude-gateway", credential: "profile: claude-gateway, base_url: https://llm.corp.internal/team, file: ~/key",
	backend: "llm.corp.internal",
	setUp: func(p *fakeProvider) {
		p.machine.routePrivateNetwork()
		p.machine.SetAddrs("llm.corp.internal", "10.77.0.9")
		p.serveGateway("llm.corp.internal", "/team/v1/", "Authorization")
	},
	modelURL: "https://llm.corp.internal/team/v1/messages", toolBody: anthropicToolBody, urlBody: anthropicURLBody,
}

var foundryProvider = providerCase{
	name: "foundry", credential: "profile: claude-api-key, base_url: https://acme.services.ai.azure.com/anthropic, file: ~/key",
	setUp:    func(p *fakeProvider) { p.serveGateway("acme.services.ai.azure.com", "/anthropic/v1/", "X-Api-Key") },
	modelURL: "https://acme.services.ai.azure.com/anthropic/v1/messages", toolBody: anthropicToolBody, urlBody: anthropicURLBody,
}
