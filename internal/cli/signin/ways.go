package signin

import "github.com/sandstile/sandstile/inject"

// This file lists the ways to sign in. They belong to a profile, so every agent that can use it has them.

// A provider is what the wizard knows about one profile.
type provider struct {
	// settings is a JSON file whose "env" has variables that the profile's own agent prefers to the shell's.
	settings agentFile
	ways     []way
	renewal  renewal
}

// An agentFile is a file in another program's folder, which a variable may move.
type agentFile struct{ folderVariable, folder, name string }

// A way is one way to get a credential of a profile.
type way struct {
	title  string // follows "Use" or "Paste"
	notice string // shown below the list
	isRare bool   // whether it is in the second list
	goos   string // the only system that has it, if set

	// The environment shows that the user works this way if it has all of when and none of unless.
	when, unless []string
	parameters   []parameter
	header       string

	// The secret is pasted unless variable has it. Otherwise it comes from a file or a command, which must
	// exist, or from where the parameters say.
	paste, variable string
	file            agentFile
	command         []string
}

// A parameter is a key of the credential that the environment or the user gives.
type parameter struct {
	field func(*inject.Definition) *string
	// question is empty for a parameter that only the environment can give.
	question, example string
	// values are tried in order, with $NAME expanded. One that names a missing variable is skipped.
	values     []string
	isOptional bool
	isFile     bool
}

func baseURL(question, example string, values ...string) parameter {
	return parameter{field: func(d *inject.Definition) *string { return &d.BaseURL }, question: question, example: example, values: values, isOptional: question == ""}
}

const (
	anthropicTerms = "Anthropic's terms limit what other software may do with a subscription's tokens. Check them first. An API key is the documented way."
	openAITerms    = "Check OpenAI's terms before you use a subscription through other software."
	gatewayURL     = "The gateway's URL"
)

var (
	claudeSettings = agentFile{"CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"}
	codexSignIn    = agentFile{"CODEX_HOME", "~/.codex", "auth.json"}

	claudeGateway = baseURL(gatewayURL, "https://llm.example.com", "$ANTHROPIC_BASE_URL")
	bedrock       = []parameter{
		{field: func(d *inject.Definition) *string { return &d.Region }, question: "The AWS region", example: "us-east-1", values: []string{"$AWS_REGION", "$AWS_DEFAULT_REGION"}},
		baseURL("", "", "$ANTHROPIC_BEDROCK_BASE_URL"),
	}
	awsProfile = parameter{
		field: func(d *inject.Definition) *string { return &d.Source.AWSProfile }, question: "The AWS profile", values: []string{"$AWS_PROFILE"}, isOptional: true,
	}
	vertex = []parameter{
		{field: func(d *inject.Definition) *string { return &d.Project }, question: "The project's id", example: "acme-prod", values: []string{"$ANTHROPIC_VERTEX_PROJECT_ID", "$GOOGLE_CLOUD_PROJECT"}},
		{field: func(d *inject.Definition) *string { return &d.Region }, question: "The region", example: "global", values: []string{"$CLOUD_ML_REGION"}},
		baseURL("", "", "$ANTHROPIC_VERTEX_BASE_URL"),
	}
	googleKeyFile = parameter{
		field: func(d *inject.Definition) *string { return &d.Source.File }, question: "The key's file", example: "~/key.json", values: []string{"$GOOGLE_APPLICATION_CREDENTIALS"}, isFile: true,
	}
)

var providers = map[string]provider{
	"claude-api-key": {settings: claudeSettings, ways: []way{
		{title: "an Anthropic API key", paste: "key", variable: "ANTHROPIC_API_KEY", when: []string{"ANTHROPIC_API_KEY"}, unless: []string{"ANTHROPIC_BASE_URL"}},
		{
			title: "a gateway to Claude that takes its key in x-api-key", isRare: true, parameters: []parameter{claudeGateway},
			paste: "key", variable: "ANTHROPIC_API_KEY", when: []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"},
		},
		{
			title: "Claude in Microsoft Foundry", isRare: true,
			parameters: []parameter{baseURL("The resource's URL", "https://acme.services.ai.azure.com/anthropic",
				"$ANTHROPIC_FOUNDRY_BASE_URL", "https://${ANTHROPIC_FOUNDRY_RESOURCE}.services.ai.azure.com/anthropic")},
			paste: "key", variable: "ANTHROPIC_FOUNDRY_API_KEY", when: []string{"CLAUDE_CODE_USE_FOUNDRY"},
		},
	}},
	"claude-oauth": {
		settings: claudeSettings,
		ways: []way{
			{title: "a one-year token from `claude setup-token`", notice: anthropicTerms, paste: "token", variable: "CLAUDE_CODE_OAUTH_TOKEN", when: []string{"CLAUDE_CODE_OAUTH_TOKEN"}},
			{title: "your own Claude Code's sign-in", notice: anthropicTerms, file: agentFile{"CLAUDE_CONFIG_DIR", "~/.claude", ".credentials.json"}},
			{
				title: "your own Claude Code's sign-in, from the Keychain", notice: anthropicTerms, goos: "darwin",
				command: []string{"security", "find-generic-password", "-w", "-s", "Claude Code-credentials"},
			},
		},
		renewal: renewal{command: []string{"claude", "auth", "status"}, since: version{2, 1, 358}},
	},
	"claude-gateway": {settings: claudeSettings, ways: []way{{
		title: "a gateway to Claude that takes a bearer token, like LiteLLM or OpenRouter", isRare: true, parameters: []parameter{claudeGateway},
		paste: "token", variable: "ANTHROPIC_AUTH_TOKEN", when: []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"},
	}}},
	"claude-bedrock": {settings: claudeSettings, ways: []way{
		{title: "Amazon Bedrock with an API key", isRare: true, parameters: bedrock, paste: "key", variable: "AWS_BEARER_TOKEN_BEDROCK", when: []string{"AWS_BEARER_TOKEN_BEDROCK"}},
		{
			title: "Amazon Bedrock with your AWS credentials", isRare: true, parameters: append([]parameter{awsProfile}, bedrock...),
			when: []string{"CLAUDE_CODE_USE_BEDROCK"}, unless: []string{"AWS_BEARER_TOKEN_BEDROCK"},
		},
	}},
	"claude-vertex": {settings: claudeSettings, ways: []way{
		{
			title: "Vertex AI with a service account's key", isRare: true, parameters: append([]parameter{googleKeyFile}, vertex...),
			when: []string{"CLAUDE_CODE_USE_VERTEX", "GOOGLE_APPLICATION_CREDENTIALS"},
		},
		{
			title: "Vertex AI with your default credentials", isRare: true, parameters: vertex,
			file: agentFile{"CLOUDSDK_CONFIG", "~/.config/gcloud", "application_default_credentials.json"},
			when: []string{"CLAUDE_CODE_USE_VERTEX"}, unless: []string{"GOOGLE_APPLICATION_CREDENTIALS"},
		},
		{
			title: "Vertex AI with gcloud's account", isRare: true, parameters: vertex, command: []string{"gcloud", "auth", "print-access-token"},
			when: []string{"CLAUDE_CODE_USE_VERTEX"}, unless: []string{"GOOGLE_APPLICATION_CREDENTIALS"},
		},
	}},
	"codex-api-key": {ways: []way{
		{title: "an OpenAI API key", paste: "key", variable: "OPENAI_API_KEY", when: []string{"OPENAI_API_KEY"}, unless: []string{"OPENAI_BASE_URL"}},
		{title: "the API key that your own Codex has stored", file: codexSignIn},
		{
			title: "a gateway to OpenAI's API, or one of its regions", isRare: true, parameters: []parameter{baseURL(gatewayURL, "https://llm.example.com/v1", "$OPENAI_BASE_URL")},
			paste: "key", variable: "OPENAI_API_KEY", when: []string{"OPENAI_BASE_URL"},
		},
		{
			title: "Azure OpenAI", isRare: true, parameters: []parameter{baseURL("The resource's URL", "https://acme.openai.azure.com/openai/v1")},
			header: "api-key", paste: "key",
		},
	}},
	"codex-chatgpt": {
		ways:    []way{{title: "your own Codex's ChatGPT sign-in", notice: openAITerms, file: codexSignIn}},
		renewal: renewal{command: []string{"codex", "debug", "models"}, since: version{0, 177, 3}},
	},
	"gemini-api-key": {ways: []way{
		{title: "a Gemini API key", paste: "key", variable: "GEMINI_API_KEY", when: []string{"GEMINI_API_KEY"}, unless: []string{"GOOGLE_GEMINI_BASE_URL"}},
		{
			title: "a gateway to the Gemini API", isRare: true, parameters: []parameter{baseURL(gatewayURL, "https://llm.example.com/gemini", "$GOOGLE_GEMINI_BASE_URL")},
			paste: "key", variable: "GEMINI_API_KEY", when: []string{"GOOGLE_GEMINI_BASE_URL"},
		},
	}},
	"copilot": {ways: []way{
		{title: `a fine-grained GitHub token with the permission "Copilot Requests"`, paste: "token", variable: "COPILOT_GITHUB_TOKEN", when: []string{"COPILOT_GITHUB_TOKEN"}},
		{title: "Copilot with the token from `gh auth token`", notice: "The sandbox can use a GitHub token only for Copilot's models.", command: []string{"gh", "auth", "token"}},
	}},
}
