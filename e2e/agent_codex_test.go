//go:build e2e

package e2e

import (
	"time"
)

var codexCase = agentCase{
	name: "codex", packages: "@openai/codex*",
	shellCall: func(command string) toolCall {
		return toolCall{name: "exec", input: `text(JSON.stringify(await tools.exec_command({cmd:` + jsonString(command) + `})))`}
	},
	providers: []providerCase{openAIProvider, openAIRegionProvider, azureProvider, chatGPTWorkspaceProvider},
}

var openAIProvider = providerCase{
	name: "openai", credential: "profile: codex-api-key, file: ~/key",
	modelURL: "https://api.openai.com/v1/responses", toolBody: openAIToolBody, urlBody: openAIURLBody,
}

var openAIRegionProvider = providerCase{
	name: "openai-eu", credential: "profile: codex-api-key, base_url: https://eu.api.openai.com/v1, file: ~/key",
	setUp:    func(p *fakeProvider) { p.serveGateway("eu.api.openai.com", "/v1/", "Authorization") },
	modelURL: "https://eu.api.openai.com/v1/responses", toolBody: openAIToolBody, urlBody: openAIURLBody,
}

var azureProvider = providerCase{
	name: "azure", credential: "profile: codex-api-key, base_url: https://acme.openai.azure.com/openai/v1, header: api-key, file: ~/key",
	setUp:    func(p *fakeProvider) { p.serveGateway("acme.openai.azure.com", "/openai/v1/", "Api-Key") },
	modelURL: "https://acme.openai.azure.com/openai/v1/responses", toolBody: openAIToolBody, urlBody: openAIURLBody,
}

// chatGPTWorkspaceProvider is a workspace whose turns must go to the origin that its account check names.
var chatGPTWorkspaceProvider = providerCase{
	name: "chatgpt-workspace", credential: "profile: codex-chatgpt, file: ~/codex-sign-in",
	setUp: func(p *fakeProvider) {
		p.machine.writeFile("codex-sign-in", codexWorkspace.sourceContent(realKey, time.Now().Add(8*time.Hour)))
		p.serveWorkspaceOrigin("gov.chatgpt.com")
	},
	modelURL: "https://chatgpt.com/backend-api/codex/responses", toolBody: openAIToolBody, urlBody: openAIURLBody,
}
