package environment_test

import (
	"testing"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestAddAgentsFillsInTheFirstUsableCredential(t *testing.T) {
	d := agent.Definition{
		Setup: agent.Setup{
			Env:   map[string]string{"OTHER_KEY": "", "CONFIG": "${home}/a $HOME $${b}"},
			Files: map[string]string{"a.json": `{"$schema": "s", "mode": "usual"}`},
		},
		Profiles: agent.Profiles{
			{Name: "second", Setup: agent.Setup{Env: map[string]string{"KEY": "wrong"}}},
			{Name: "first", Setup: agent.Setup{
				Env:   map[string]string{"KEY": "${stand_in} ${region} ${project}"},
				Files: map[string]string{"a.json": `{"mode": ${base_url:json}}`},
			}},
		},
		EachRepository: agent.Setup{Files: map[string]string{"a.json": `{"trusted": [${repository:json}]}`}},
	}
	e := environment.Environment{
		Env: map[string]string{"OTHER_KEY": "x"}, Unset: []string{"KEY"},
		AgentCredentials: []agent.SessionCredential{{Profile: "unusable"}, {Profile: "first", StandIn: "s", BaseURL: "https://a", Region: "r", Project: "p"}, {Profile: "second"}},
	}
	assert.Must(e.AddAgents(agent.Set{d}, agent.Sandbox{Home: "/h", Repositories: []string{"/one", `/"two"`}}))(t)
	assert.Equal(t, e.Env, map[string]string{"KEY": "s r p", "CONFIG": "/h/a $HOME ${b}"})
	assert.Equal(t, e.Unset, []string{"OTHER_KEY"})
	assert.Equal(t, e.Files, map[string]string{"a.json": `{"$schema":"s","mode":"https://a","trusted":["/\"two\"","/one"]}` + "\n"})
}

func TestSharedImageAgentsTrustRepositoriesAndGetTheTask(t *testing.T) {
	e := environment.Environment{Files: map[string]string{".claude.json": `{"projects":{"/":{}}}`, ".codex/config.toml": "a = 1"}}
	systemFiles := assert.Must(e.AddAgents(agent.Builtin().InSandboxOf("claude"), agent.Sandbox{Repositories: []string{"/repos/shop"}, Task: "Read it.\n"}))(t)
	assert.Equal(t, e.Files, map[string]string{
		".claude.json":       `{"projects":{"/":{},"/repos/shop":{"hasTrustDialogAccepted":true}}}` + "\n",
		".codex/config.toml": "a = 1\n[projects.\"/repos/shop\"]\ntrust_level = \"trusted\"\n",
	})
	assert.Equal(t, systemFiles, map[string]string{
		"/etc/claude-code/CLAUDE.md":     "Read it.\n",
		"/etc/codex/managed_config.toml": "sandbox_mode = \"danger-full-access\"\ndeveloper_instructions = \"Read it.\\n\"\n",
	})
}
