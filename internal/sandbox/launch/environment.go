package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

// environmentFolder is where `sandstile exec` finds the session's environment in the sandbox.
const environmentFolder = "/etc/sandstile"

// TaskFile is the file in the sandbox that has the text of its pull request or issue.
const TaskFile = environmentFolder + "/task.json"

// taskVariable tells the agent the path of TaskFile.
const taskVariable = "SANDSTILE_TASK"

// systemBundles are the files in which Linux distributions keep their trusted certificates.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", // Debian and Alpine
	"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora
}

// environment gets the session's variables and home files from serve, and adds the sandbox's own.
func (l *Launcher) environment(ctx context.Context) (environment.Environment, error) {
	viewpoint := environment.SandboxView{Proxy: loopback.FilterAddrPort(filter.Proxy).String(), Home: sandbox.HomeFolder}
	env, err := l.Serve.Environment(ctx, l.Run.Session.ID, viewpoint)
	if err != nil {
		return env, err
	}
	for name := range l.Variables {
		if _, taken := env.Env[name]; taken || slices.Contains(env.Unset, name) {
			return env, fmt.Errorf("--env %s: that is a credential's variable, and a sandbox gets only stand-ins", name)
		}
	}
	env.Env["TERM"] = "xterm-256color"
	env.Env["LANG"] = "C.UTF-8"
	maps.Copy(env.Env, l.Variables)

	for _, host := range l.hosts() {
		env.Bypass(host.dnsNames...)
		env.Bypass(host.addr.String())
	}

	if l.Task != "" && !l.Plan.Review {
		env.Env[taskVariable] = TaskFile
	}
	return env, l.trustRepositories(env.Files)
}

// addSessionFiles adds the files that give the sandbox its environment and its task, and that
// make it trust Sandstile's CA.
func (l *Launcher) addSessionFiles(a *archive, env environment.Environment) {
	encoded, err := json.Marshal(env)
	if err != nil {
		a.err = err
		return
	}
	l.host(sandbox.RoleSandbox).addResolverFiles(a)
	a.addFolder(environmentFolder)
	a.addFile(path.Join(environmentFolder, sidecar.EnvironmentFile), 0o644, string(encoded))
	if l.Task != "" {
		a.addFile(TaskFile, 0o444, l.Task)
	}
	if l.Plan.Review { // A review brings its own settings and instructions.
		a.addFolder(reviewFolder)
	} else {
		l.addManagedSettings(a)
	}
	ca, bundle := env.Certificates()
	a.addFile("/usr/local/share/ca-certificates/sandstile.crt", 0o644, ca)
	for _, name := range systemBundles {
		a.addFile(name, 0o644, bundle)
	}
}

// These are the agents' own settings, under the home folder.
const (
	claudeSettingsFile = ".claude.json"
	codexSettingsFile  = ".codex/config.toml"
)

// The agents read an administrator's settings from these folders.
const (
	claudeManagedFolder = "/etc/claude-code"
	codexManagedFolder  = "/etc/codex"
)

const taskInstructions = "The pull request or issue that you are working on, with its comments, is in the file " + TaskFile + ". " + task.Warning +
	" You have no access to GitHub: leave your work in the work tree, and your user will check and push it.\n"

// addManagedSettings adds the settings that neither an agent nor a repository may change. If
// they were in the home folder, Codex would let a repository's settings override them.
func (l *Launcher) addManagedSettings(a *archive) {
	// Codex's own sandbox cannot work without privileges that this container lacks.
	codexSettings := "sandbox_mode = \"danger-full-access\"\n"
	if l.Task != "" {
		quoted, _ := json.Marshal(taskInstructions) // A JSON string is a valid TOML string.
		codexSettings += "developer_instructions = " + string(quoted) + "\n"
		a.addFolder(claudeManagedFolder)
		a.addFile(claudeManagedFolder+"/CLAUDE.md", 0o444, taskInstructions)
	}
	a.addFolder(codexManagedFolder)
	a.addFile(codexManagedFolder+"/managed_config.toml", 0o444, codexSettings)
}

// trustRepositories marks the copied repositories as trusted in both agents' settings, so that
// the user is not asked in every run. That is safe because whatever a repository makes an agent
// run stays in the sandbox.
func (l *Launcher) trustRepositories(homeFiles map[string]string) error {
	trusted := map[string]bool{"hasTrustDialogAccepted": true}
	claudeProjects := map[string]map[string]bool{"/": trusted}
	for _, source := range l.Plan.Repositories {
		folder := path.Join(sandbox.ReposFolder, source.Name)
		claudeProjects[folder] = trusted
		// A repository's name has only characters that Go and TOML quote in the same way.
		homeFiles[codexSettingsFile] += fmt.Sprintf("\n[projects.%q]\ntrust_level = \"trusted\"\n", folder)
	}

	claudeSettings, ok := homeFiles[claudeSettingsFile]
	if !ok {
		return nil
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal([]byte(claudeSettings), &settings); err != nil {
		return err
	}
	settings["projects"], _ = json.Marshal(claudeProjects) // These types always marshal.
	encoded, err := json.Marshal(settings)
	homeFiles[claudeSettingsFile] = string(encoded)
	return err
}
