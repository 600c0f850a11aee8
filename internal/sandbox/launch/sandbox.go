package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/verify"
)

const (
	// secretsFolder gets a volume of its own, or Podman may fill it from the host, as with Red Hat's subscriptions.
	secretsFolder = "/run/secrets"
	// reviewFolder is empty and root's, so that an agent finds no project's settings there.
	reviewFolder = "/sandstile-review"
)

// A Sandbox is one whose session is open. Whatever becomes of it, serve removes its parts.
type Sandbox struct {
	Serve     *client.Client
	Stay      api.SandboxRun
	Plan      sandbox.Plan
	Recipe    Recipe
	Program   Program
	Notes     map[string]notes.File
	Variables map[string]string
	Task      string // the text of its pull request or issue, if it has one
	Resumed   bool
	Warn      func(string)
}

// Build returns once the sandbox is running, and has proved closed.
func (s *Sandbox) Build(ctx context.Context) error {
	for _, step := range []func(context.Context) error{s.makeVolumes, s.stock, s.plant, s.startRelays, s.startServices, s.startBox, s.verify} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) makeVolumes(ctx context.Context) error {
	var making errgroup.Group
	if len(s.Recipe.Services.Services) > 0 {
		making.Go(func() error { return s.makeVolume(ctx, switchVolume) })
	}
	for role := range sandbox.Volumes {
		making.Go(func() error { return s.makeVolume(ctx, role) })
	}
	return making.Wait()
}

func (s *Sandbox) create(ctx context.Context, args ...string) error {
	return s.Plan.Engine.Run(ctx, append([]string{"create"}, args...)...)
}

// plant copies the repositories in, and on a resume the changes and the conversation.
func (s *Sandbox) plant(ctx context.Context) error {
	e, id := s.Plan.Engine, s.Stay.Session.ID
	var kept io.Reader
	if s.Resumed {
		conversation, err := s.Serve.Conversation(ctx, id)
		if err != nil {
			return err
		}
		defer conversation.Close()
		if err := e.Stream(ctx, conversation, nil, s.Stay.Resources.Helper(sandbox.UnpackConversation, s.Plan)...); err != nil {
			return fmt.Errorf("restoring the conversation: %w", err)
		}
		changes, _, err := s.Serve.Changes(ctx, id)
		if err != nil {
			return err
		}
		defer changes.Close()
		kept = changes
	}
	send := func(w io.Writer) error { return repo.Send(ctx, w, s.Plan.Repositories, kept) }
	if err := e.Feed(ctx, send, s.Stay.Resources.Helper(sandbox.CopyRepositories, s.Plan)...); err != nil {
		return fmt.Errorf("copying into the image %s: %w", s.Plan.Settings.Image, err)
	}
	return nil
}

func (s *Sandbox) startBox(ctx context.Context) error {
	parts := s.Stay.Resources
	environment, err := s.environment(ctx)
	if err != nil {
		return err
	}
	workFolder := path.Join(sandbox.ReposFolder, s.Plan.Repositories[0].Name)
	if s.Plan.Review {
		workFolder = reviewFolder
	}
	flags := append(s.joinRelay(sandbox.RoleSandbox), "--init", "--shm-size=1g", unnamedVolume(secretsFolder),
		"--workdir="+workFolder, parts.Mount(s.Plan.Engine, sandbox.RoleRepos, !s.Plan.Review), parts.Mount(s.Plan.Engine, sandbox.RoleHome, true),
		parts.MountAt(s.Plan.Engine, sandbox.RoleTemp, sandbox.TempFolder, true))
	if err := s.create(ctx, slices.Concat(parts.Inside(sandbox.RoleSandbox, s.Plan, flags...), []string{string(sandbox.Wait)}, s.publishedPorts())...); err != nil {
		return err
	}
	if err := s.copyInto(ctx, sandbox.RoleSandbox, "/", environment); err != nil {
		return err
	}
	return s.Plan.Engine.Run(ctx, "start", parts.Name(sandbox.RoleSandbox))
}

// verify leaves the repositories' files to [Sandbox.FindSuspects].
func (s *Sandbox) verify(ctx context.Context) error {
	var out strings.Builder
	err := s.Plan.Engine.Stream(ctx, nil, &out, slices.Concat([]string{"exec", s.Stay.Resources.Name(sandbox.RoleSandbox)}, withSession, []string{sandbox.Program, "verify", "--json", "--searched=" + sandbox.ReposFolder})...)
	if err == nil {
		return nil
	}
	var leaks []string
	for line := range strings.Lines(out.String()) {
		var r verify.Result
		if json.Unmarshal([]byte(line), &r) == nil && r.Verdict != verify.OK {
			leaks = append(leaks, r.Detail+" "+r.Fix)
		}
	}
	return fmt.Errorf("nothing was run, since %w. %s", err, strings.Join(leaks, " "))
}

// withSession starts a command with the session's variables and files.
var withSession = []string{sandbox.Program, "exec", "--from", environmentFolder, "--"}

// Command returns the call that runs command in the sandbox. With a terminal, its stdin
// and stdout are those of package terminal.
func (s *Sandbox) Command(ctx context.Context, command []string, terminal bool) *exec.Cmd {
	call := []string{"exec", "--interactive", s.Stay.Resources.Name(sandbox.RoleSandbox)}
	if terminal {
		call = append(call, sandbox.Program, "inside", string(sandbox.OnTerminal), "--")
	}
	return s.Plan.Engine.Command(ctx, slices.Concat(call, withSession, command)...)
}

// Halt is for when serve has gone. It leaves the volumes to the next one.
func (s *Sandbox) Halt(ctx context.Context) {
	for _, m := range s.members() {
		for _, role := range []sandbox.Role{m.role, m.relay} {
			_ = s.Plan.Engine.Run(ctx, "kill", s.Stay.Resources.Name(role)) // it may not be running
		}
	}
}
