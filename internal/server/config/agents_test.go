package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestBuiltinAgentFilesAreValidEntries(t *testing.T) {
	for _, want := range agent.Builtin() {
		text := string(assert.Must(os.ReadFile(filepath.Join("../../agent/builtin", want.Name+".yaml")))(t))
		// Under another name, the entry inherits nothing.
		text = strings.Replace("\n"+text, "\n"+want.Name+":", "\ncopy:", 1)
		c := assert.Must(load(t, "agents:"+strings.ReplaceAll(text, "\n", "\n  ")))(t)
		want.Name = "copy"
		if diff := cmp.Diff(want, assert.Must(c.Agents.Find("copy"))(t), cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAgentEntryOverridesOnlyItsKeys(t *testing.T) {
	c := assert.Must(load(t, `agents: {codex: {version: 9.9.9, profiles: [codex-chatgpt], system_files: {/etc/codex/a: b}, grammar: {repeatable: [--config]}}}`))(t)
	got, builtin := assert.Must(c.Agents.Find("codex"))(t), assert.Must(agent.Builtin().Find("codex"))(t)
	assert.Equal(t, got.Package+"@"+got.Version, "@openai/codex@9.9.9")
	assert.Equal(t, got.ProfileNames(), []string{"codex-chatgpt"})
	assert.Equal(t, got.Grammar.Flags, builtin.Grammar.Flags)
	assert.Equal(t, []int{len(got.SystemFiles), len(got.Grammar.Repeatable)}, []int{2, 1})
	if len(builtin.SystemFiles) != 1 || len(builtin.Grammar.Repeatable) == 1 || builtin.Version == got.Version {
		t.Errorf("the built-in entry has changed: %+v", builtin)
	}
}

func TestAgentEntryMistakes(t *testing.T) {
	token := "ghp_" + strings.Repeat("madeup", 6)
	for keys, want := range map[string]string{
		`pakage: a`:                                        `the nearest known key is "package"`,
		`package: a`:                                       `config.yaml:2: agents.mine: version: "" is no exact version`,
		`package: "a && curl b", version: 1.0.0`:           "no npm package's name",
		`package: --registry, version: 1.0.0`:              "no npm package's name",
		`package: "a\nRUN b", version: 1.0.0`:              "no npm package's name",
		`package: a, version: "1.0.0 $(b)"`:                "no exact version",
		`package: a, version: latest`:                      "no exact version",
		`debian_packages: ["a;b"]`:                         "no Debian package's name",
		`command: agent chat`:                              "each argument as an item",
		`resume: [-c]`:                                     "nothing to resume",
		`resume: ["${conversation_id}"], conversation: .a`: "needs the key conversation_id",
		`conversation_id: {path: a}`:                       "one group",
		`conversation: [../a]`:                             "no path inside the home",
		`conversation: [~/.a]`:                             "no path inside the home",
		`conversation: [.]`:                                "no path inside the home",
		`not_stored: ["a["]`:                               "no valid pattern",
		`databases: [{path: /a.db}]`:                       "no path inside the home",
		`files: {/etc/passwd: a}`:                          "no path inside the home",
		`files: {.sandstile/ca.pem: a}`:                    "Sandstile's own folder",
		`files: {a.json: '{"key": ${stand_in}}'}`:          "not valid JSON",
		`files: {a: "${repository}"}`:                      "none of the values here",
		`system_files: {/etc/resolv.conf: a}`:              "not in a folder under /etc",
		`system_files: {/etc/a/../../bin/sh: a}`:           "not in a folder under /etc",
		`system_files: {/etc/sandstile/a: a}`:              "Sandstile itself writes",
		`env: {https_proxy: a}`:                            "needs https_proxy as it is",
		`env: {"A;B": a}`:                                  "no variable's name",
		`env: {A: ` + token + `}`:                          "looks like a real token",
		`side_hosts: ["a b"]`:                              "side_hosts",
		`grammar: {flags: ["--model MODEL"]}`:              "not a flag's names",
		`grammar: {flags: [--a -b], single_run: [-b]}`:     "not the first name",
		`grammar: {flags: [--a], batch_prompt: --a}`:       "takes a value",
		`unattended: [run], grammar: {flags: [--a]}`:       "batch_commands must have",
	} {
		_, err := load(t, "agents:\n  mine: {profiles: [codex-api-key], "+keys+"}")
		assert.ErrorContains(t, err, want)
		if err != nil && strings.Contains(err.Error(), token) {
			t.Errorf("the error repeats the token: %v", err)
		}
	}
	for text, want := range map[string]string{
		`[pi]`:                                "write each agent's name",
		`{pi: }`:                              "profiles: name those that the agent can use",
		`{pi: {profiles: [claude]}}`:          `"claude" is no profile for a model`,
		`{pi: {profiles: [github-read]}}`:     "is no profile for a model",
		`{--pi: {profiles: [codex-api-key]}}`: "an agent's name has",
	} {
		_, err := load(t, "agents: "+text)
		assert.ErrorContains(t, err, want)
	}
}
