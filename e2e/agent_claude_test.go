//go:build e2e

package e2e

import "slices"

var claudeCase = agentCase{
	name: "claude", packages: "@anthropic-ai/claude-code",
	shellCall: func(command string) toolCall {
		return toolCall{name: "Bash", input: `{"command":` + jsonString(command) + `}`}
	},
	providers: slices.Concat([]providerCase{anthropicProvider}, bedrockProviders, vertexProviders),
}

var anthropicProvider = providerCase{
	name: "anthropic", credential: "profile: claude-api-key, file: ~/key",
	modelURL: "https://api.anthropic.com/v1/messages", toolBody: anthropicToolBody, urlBody: anthropicURLBody,
}
