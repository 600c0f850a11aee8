// Package launch builds a sandbox. It is the command's side of `sandstile run`: it creates the
// volumes and containers, which serve's supervisor then watches and finally removes.
//
// Start with [Launcher.Build], which lists the steps. Package sandbox describes a sandbox's whole life.
package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/sandbox/verify"
)

const (
	// secretsFolder gets an empty volume. Otherwise Podman may fill it from the host, as it does
	// with Red Hat's subscriptions.
	secretsFolder = "/run/secrets"
	// reviewFolder is a review's working folder. It is empty and owned by root, so that the
	// agent finds no project settings in it.
	reviewFolder = "/sandstile-review"
)

// A Launcher builds one sandbox and runs a command in it. It never has to clean up after a
// failure, because serve removes whatever was created when the session ends.
type Launcher struct {
	// Serve is the client of the admin API.
	Serve *client.Client
	// Run is serve's answer to opening or resuming the session.
	Run    api.SandboxRun
	Plan   sandbox.Plan
	Recipe Recipe
	// Agents are those that the sandbox is set up for.
	Agents agent.Set
	// Program is the build of Sandstile to put into the sandbox.
	Program Program
	// Notes are files for the agent's home, by their slash path under it.
	Notes map[string]notes.File
	// Variables are the values of the recipe's Env.
	Variables map[string]string
	// Task is the text of the pull request or issue to work on, or "".
	Task string
	// Resumed is true if the session has stored changes and a conversation to restore.
	Resumed bool
	// Warn shows a warning to the user.
	Warn func(string)
}

func (l *Launcher) engine() engine.CLI { return engine.New(l.Plan.Engine) }

// name returns the name of one of the sandbox's containers.
func (l *Launcher) name(role sandbox.Role) string { return l.Run.Resources.Name(role) }

// Build returns once the sandbox is running and has proved that the filter is its only way out.
func (l *Launcher) Build(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		l.createVolumes,
		l.initVolumes,
		l.restoreConversation,
		l.copyRepositories,
		l.startRelays,
		l.startServices,
		l.startSandbox,
		l.verifyClosed,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// startSandbox starts the container in which the agent will run.
func (l *Launcher) startSandbox(ctx context.Context) error {
	e, r := l.engine(), l.Run.Resources
	env, agentFiles, err := l.environment(ctx)
	if err != nil {
		return err
	}
	workFolder := path.Join(sandbox.ReposFolder, l.Plan.Repositories[0].Name)
	reposMode := engine.ReadWrite
	if l.Plan.Review {
		workFolder = reviewFolder
		reposMode = engine.ReadOnly
	}
	flags := append(l.networkFlags(sandbox.RoleSandbox),
		"--init", "--shm-size=1g", engine.AnonymousVolumeFlag(secretsFolder), "--workdir="+workFolder,
		e.MountFlag(r, sandbox.RoleRepos, reposMode),
		e.MountFlag(r, sandbox.RoleHome, engine.ReadWrite),
		e.MountAtFlag(r, sandbox.RoleTemp, sandbox.TempFolder, engine.ReadWrite),
	)
	args := e.AgentContainerArgs(r, l.Plan, sandbox.RoleSandbox, sandbox.JobWait, flags)
	if err := e.Create(ctx, append(args, l.publishedPorts()...)); err != nil {
		return err
	}
	if err := l.copyInto(ctx, sandbox.RoleSandbox, "/", func(a *archive) { l.addSessionFiles(a, env, agentFiles) }); err != nil {
		return err
	}
	return e.Start(ctx, l.name(sandbox.RoleSandbox))
}

// verifyClosed runs `sandstile verify` in the sandbox. That skips the repositories, which
// [Launcher.FindSecrets] has searched already.
func (l *Launcher) verifyClosed(ctx context.Context) error {
	var stdout strings.Builder
	command := withSessionEnvironment(sandbox.ProgramPath, "verify", "--json", "--searched="+sandbox.ReposFolder)
	err := l.engine().Exec(ctx, l.name(sandbox.RoleSandbox), command, &stdout)
	if err == nil {
		return nil
	}
	var leaks []string
	for line := range strings.Lines(stdout.String()) {
		var result verify.Result
		if json.Unmarshal([]byte(line), &result) == nil && result.Verdict != verify.OK {
			leaks = append(leaks, result.Detail+" "+result.Fix)
		}
	}
	return fmt.Errorf("nothing was run, since %w. %s", err, strings.Join(leaks, " "))
}

// withSessionEnvironment wraps a command so that it starts with the session's variables and files.
func withSessionEnvironment(command ...string) []string {
	return append([]string{sandbox.ProgramPath, "exec", "--from", environmentFolder, "--"}, command...)
}

// Command returns a process, not yet started, that runs command in the sandbox. If onTerminal is
// true, its stdin and stdout speak the protocol of package terminal.
func (l *Launcher) Command(ctx context.Context, command []string, onTerminal bool) *exec.Cmd {
	command = withSessionEnvironment(command...)
	if onTerminal {
		command = slices.Concat([]string{sandbox.ProgramPath, "inside", string(sandbox.JobTerminal), "--"}, command)
	}
	return l.engine().InteractiveCommand(ctx, l.name(sandbox.RoleSandbox), command)
}

// Kill stops the sandbox's containers when serve has gone and cannot do it. It leaves the
// volumes, from which the next serve stores the changes.
func (l *Launcher) Kill(ctx context.Context) {
	for _, host := range l.hosts() {
		// Either container may have stopped already.
		_ = l.engine().Kill(ctx, l.name(host.role))
		_ = l.engine().Kill(ctx, l.name(host.relayRole))
	}
}
