package runcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/review"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/cli/signin"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
	"github.com/sandstile/sandstile/internal/server/state"
)

// A runner takes one sandbox from its plan to its removal.
type runner struct {
	launch.Launcher

	env         *command.Env
	flags       *sandboxFlags
	stateFolder state.Folder
	engineInfo  engine.Info
	agent       agent.Definition // zero if the sandbox runs some other command

	canAsk          bool   // whether the user may be asked questions
	noInput         bool   // whether the sandbox's command gets neither the terminal nor stdin
	agentCredential string // the credential's name, which prepare sets
}

// newRunner finds all that the sandbox needs on this machine, and only then connects to the server,
// which it starts if necessary. The caller closes the runner's client.
func newRunner(ctx context.Context, env *command.Env, flags *sandboxFlags, plan sandbox.Plan, recipe launch.Recipe) (r *runner, err error) {
	r = &runner{
		Launcher: launch.Launcher{Plan: plan, Recipe: recipe, Warn: func(warning string) { env.Warn(warning) }},
		env:      env,
		flags:    flags,
		canAsk:   !flags.unattended && env.CanAsk(),
	}
	r.Variables, err = recipe.Variables(env.LookupEnv)
	if err != nil {
		return nil, err
	}
	r.stateFolder, err = env.StateFolder()
	if err != nil {
		return nil, err
	}
	if err := r.checkOutsideRepositories("the state folder", string(r.stateFolder)); err != nil {
		return nil, err
	}
	if !plan.Review {
		r.Notes, err = notes.Files(r.stateFolder, recipe.Notes, pathsInSandbox(plan))
		if err != nil {
			return nil, err
		}
	}
	r.Plan.Engine, r.engineInfo, err = engine.Find(ctx)
	if err != nil {
		return nil, err
	}
	r.Plan.EngineID = r.engineInfo.ID
	r.Program, err = launch.FindProgram(r.engineInfo.Arch)
	if err != nil {
		return nil, err
	}
	r.Serve, err = env.ConnectOrStartLocal(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.loadAgents(ctx); err != nil {
		r.Serve.Close()
		return nil, err
	}
	return r, nil
}

// pathsInSandbox maps each repository's folder on this machine to its folder in the sandbox.
func pathsInSandbox(plan sandbox.Plan) map[string]string {
	paths := map[string]string{}
	for _, source := range plan.Repositories {
		paths[source.Dir] = path.Join(sandbox.ReposFolder, source.Name)
	}
	return paths
}

// prepare completes the plan, finds the agent's credential, checks for secrets and gets the
// images. It may ask the user questions. A nil list of credentials means that the user named none.
func (r *runner) prepare(ctx context.Context, credentials []string) error {
	configured, err := r.Serve.SandboxSettings(ctx)
	if err != nil {
		return err
	}
	settings := &r.Plan.Settings
	if r.Resumed {
		*settings = resumeSettings(*settings, configured)
	} else {
		*settings = configured
	}
	for _, override := range r.flags.overrides {
		override(settings)
	}
	if settings.Image == "" {
		settings.Image, err = launch.DefaultImage(r.Agents)
		if err != nil {
			return err
		}
	}
	settings.CPUs = min(settings.CPUs, float64(max(r.engineInfo.CPUs, 1))) // The engine refuses more processors than it has.

	if r.Recipe.Agent != "" {
		credential, err := signin.FindCredential(ctx, r.env, r.Serve, r.agent, credentials, r.canAsk)
		if err == nil && r.Plan.Review {
			err = review.CheckProfile(r.agent.Name, credential.Profile)
		}
		if err != nil {
			return err
		}
		r.agentCredential = credential.Name
		warning, err := signin.CheckExpiry(ctx, r.env, r.Serve, credential, time.Duration(settings.Turn), r.canAsk)
		if err != nil {
			return err
		}
		r.env.Warn(warning)
	}
	if err := r.checkServerSecrets(ctx); err != nil {
		return err
	}
	if err := r.confirmSecrets(ctx); err != nil {
		return err
	}
	if err := r.fetchImages(ctx); err != nil {
		return err
	}
	r.findUnenforcedLimits(ctx)
	r.Plan.Recipe, err = json.Marshal(r.Recipe)
	return err
}

// openSession opens the sandbox's session. An interrupt does not cancel the call, so that supervise can end the session.
func (r *runner) openSession(ctx context.Context, spec api.SessionSpec) (err error) {
	r.Run, err = r.Serve.OpenSandbox(context.WithoutCancel(ctx), spec, r.Plan)
	return err
}

// fetchImages gets the images that the engine lacks. It pulls a service's image only with the
// user's consent, because the repository has chosen that image.
func (r *runner) fetchImages(ctx context.Context) error {
	containerEngine := engine.New(r.Plan.Engine)
	var missing []string
	for _, service := range r.Recipe.Services.Services {
		if !slices.Contains(missing, service.Image) && !containerEngine.HasImage(ctx, service.Image) {
			missing = append(missing, service.Image)
		}
	}
	if len(missing) > 0 && !r.flags.pull {
		list := strings.Join(missing, ", ")
		agreed := false
		if r.canAsk {
			agreed, _ = r.env.Confirm(ctx, "The services need images that are not here: "+list+". Pull them?") // An error counts as a no.
		}
		if !agreed {
			return fmt.Errorf("the services need images that are not here: %s; give --pull to have them pulled", list)
		}
	}
	if image := r.Plan.Settings.Image; !containerEngine.HasImage(ctx, image) {
		missing = append(missing, image)
	}
	for _, image := range missing {
		r.env.Messagef("Getting the image %s. That happens once, and may take minutes.", image)
		if err := r.FetchImage(ctx, image, terminal.Filter(r.env.Err)); err != nil {
			return err
		}
	}
	return nil
}

// findUnenforcedLimits notes in the plan which limits the engine cannot enforce, and warns about each.
func (r *runner) findUnenforcedLimits(ctx context.Context) {
	resources := map[sandbox.Controller]string{
		sandbox.ControllerCPU:    "processors",
		sandbox.ControllerMemory: "memory",
		sandbox.ControllerPIDs:   "processes",
	}
	r.Plan.Unenforced = engine.New(r.Plan.Engine).MissingControllers(ctx, r.engineInfo, r.Plan.Settings.Image)
	for _, controller := range r.Plan.Unenforced {
		r.Warn(fmt.Sprintf("%s has no %s controller, so the sandbox has no limit on its %s; "+
			"without root, that takes cgroups v2 and `Delegate=cpu memory pids` for systemd's user@.service",
			r.Plan.Engine, controller, resources[controller]))
	}
}

// checkServerSecrets fails if the file of the admin token, the upstream proxy's password or a credential
// is in one of the repositories. It goes by their paths, because not all of them look like a secret.
func (r *runner) checkServerSecrets(ctx context.Context) error {
	serving, err := r.stateFolder.RunningServer()
	if err != nil {
		return err
	}
	credentials, err := r.Serve.Credentials(ctx)
	if err != nil {
		return err
	}
	if err := r.checkOutsideRepositories("the admin token", serving.TokenFile); err != nil {
		return err
	}
	if file := serving.ProxyPasswordFile; file != "" {
		if err := r.checkOutsideRepositories("the upstream proxy's password", file); err != nil {
			return err
		}
	}
	for _, credential := range credentials {
		if credential.File == "" {
			continue
		}
		if err := r.checkOutsideRepositories("the credential "+credential.Name, credential.File); err != nil {
			return err
		}
	}
	return nil
}

// checkOutsideRepositories fails if path and a repository overlap. It does so even if git ignores
// the path, because --copy or a service's mount could still bring it into the sandbox.
func (r *runner) checkOutsideRepositories(description, path string) error {
	for _, source := range r.Plan.Repositories {
		if state.PathsOverlap(source.Dir, path) {
			return fmt.Errorf("%s (%s) and the repository %s overlap, so the sandbox could get at it: keep them apart", description, path, source.Dir)
		}
	}
	return nil
}

// confirmSecrets searches for secrets before anything is copied, and needs the user's consent for
// any that it finds. That consent is stored in the recipe, so that a resume does not ask again.
func (r *runner) confirmSecrets(ctx context.Context) error {
	findings, err := r.FindSecrets(ctx, r.Serve.FindSecret)
	if err != nil || len(findings) == 0 {
		return err
	}
	if !r.flags.acceptSecrets {
		r.env.MessageList("The agent could read these:", format.TruncateList(format.Each(findings, launch.SecretFinding.String)))
		const refusal = "nothing was copied, since that needs your yes: take the secrets out, or give --accept-secrets"
		if !r.canAsk {
			return errors.New(refusal)
		}
		if err := r.env.RequireYes(ctx, "Let them into the sandbox?", refusal); err != nil {
			return err
		}
	}
	for _, finding := range findings {
		r.Recipe.Accepted = append(r.Recipe.Accepted, finding.Digest)
	}
	return nil
}
