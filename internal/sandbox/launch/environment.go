package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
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

// environment gets the session's variables and home files from serve, and adds the agents' and the
// sandbox's own. It also returns the agents' files under /etc.
func (l *Launcher) environment(ctx context.Context) (_ environment.Environment, agentFiles map[string]string, _ error) {
	viewpoint := environment.SandboxView{Proxy: loopback.FilterAddrPort(filter.Proxy).String(), Home: sandbox.HomeFolder}
	env, err := l.Serve.Environment(ctx, l.Run.Session.ID, viewpoint)
	if err != nil {
		return env, nil, err
	}
	reserved := slices.AppendSeq(slices.Clone(env.Unset), maps.Keys(env.Env))
	agentFiles, err = l.addAgents(&env)
	if err != nil {
		return env, nil, err
	}
	for name := range l.Variables {
		if slices.Contains(reserved, name) || strings.Contains(env.Env[name], inject.StandInPrefix) {
			return env, nil, fmt.Errorf("--env %s: that is a credential's variable, and a sandbox gets only stand-ins", name)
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
	return env, agentFiles, nil
}

// addSessionFiles adds the files that give the sandbox its environment and its task, and that
// make it trust Sandstile's CA.
func (l *Launcher) addSessionFiles(a *archive, env environment.Environment, agentFiles map[string]string) {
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
		addAgentFiles(a, agentFiles)
	}
	ca, bundle := env.Certificates()
	a.addFile("/usr/local/share/ca-certificates/sandstile.crt", 0o644, ca)
	for _, name := range systemBundles {
		a.addFile(name, 0o644, bundle)
	}
}

const taskInstructions = "The pull request or issue that you are working on, with its comments, is in the file " + TaskFile + ". " + task.Warning +
	" You have no access to GitHub: leave your work in the work tree, and your user will check and push it.\n"

// addAgents adds the agents' variables and home files to env, and returns their files under /etc.
func (l *Launcher) addAgents(env *environment.Environment) (systemFiles map[string]string, _ error) {
	place := agent.Sandbox{Home: sandbox.HomeFolder}
	for _, source := range l.Plan.Repositories {
		place.Repositories = append(place.Repositories, path.Join(sandbox.ReposFolder, source.Name))
	}
	if l.Task != "" && !l.Plan.Review {
		place.Task = taskInstructions
	}
	return env.AddAgents(l.Agents, place)
}

// addAgentFiles adds files under /etc, with the folders that lead to them.
func addAgentFiles(a *archive, files map[string]string) {
	folders := map[string]bool{}
	for name := range files {
		for folder := path.Dir(name); len(folder) > len("/etc"); folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		a.addFolder(folder)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		a.addFile(name, 0o444, files[name])
	}
}
