//go:build e2e

package e2e

var codexCase = agentCase{
	name: "codex", packages: "@openai/codex*",
	shellCall: func(command string) toolCall {
		return toolCall{name: "exec", input: `text(JSON.stringify(await tools.exec_command({cmd:` + jsonString(command) + `})))`}
	},
	providers: []providerCase{openAIProvider},
}

var openAIProvider = providerCase{
	name: "openai", credential: "profile: codex-api-key, file: ~/key",
	modelURL: "https://api.openai.com/v1/responses", toolBody: openAIToolBody, urlBody: openAIURLBody,
}
