package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/server/config"
)

// A wizard sets up one credential.
type wizard struct {
	env   *command.Env
	admin *client.Client

	configFile  string
	credentials []api.Credential // the server's, before any change
	undos       []func() error   // for the files that were written since the last reload
}

// run asks how an agent should sign in, saves that in the default configuration file, and has the server
// reload. It returns the new credential, which is usable. The credential broken may be zero.
func (w *wizard) run(ctx context.Context, a agent.Definition, broken api.Credential) (_ api.Credential, err error) {
	w.configFile, err = config.DefaultPath()
	if err != nil {
		return api.Credential{}, err
	}
	w.credentials, err = w.admin.Credentials(ctx)
	if err != nil {
		return api.Credential{}, err
	}
	options := findOptions(w.env, a.ProfileNames(), runtime.GOOS)
	if len(options) == 0 {
		return api.Credential{}, fmt.Errorf("%s needs a credential: add one with one of these profiles to %s: %s", a.Name, w.configFile, strings.Join(a.ProfileNames(), ", "))
	}
	if broken.Detail != "" {
		w.env.Messagef("The credential %s cannot be used: %s.", broken.Name, broken.Detail)
		w.env.Messagef("Or replace it in %s. The sandbox gets only a stand-in.", w.configFile)
	} else {
		w.env.Messagef("There is no healthy credential for %s. One can be saved in %s; the sandbox gets only a stand-in.", a.Name, w.configFile)
	}

	saved, err := w.askAndSave(ctx, options, broken)
	if errors.Is(err, errStopped) {
		err = fmt.Errorf("%s needs a credential: run this again to set one up, or name one in the configuration", a.Name)
	}
	for _, undo := range slices.Backward(w.undos) {
		if undoErr := undo(); undoErr != nil {
			err = errors.Join(err, fmt.Errorf("check %s, since a change could not be undone: %w", w.configFile, undoErr))
		}
	}
	if err == nil && !isUsable(saved) {
		err = fmt.Errorf("the credential %s cannot be used yet: %s", saved.Name, saved.Detail)
	}
	return saved, err
}

func (w *wizard) askAndSave(ctx context.Context, options []option, broken api.Credential) (api.Credential, error) {
	o, err := chooseOption(ctx, w.env, options)
	if err != nil {
		return api.Credential{}, err
	}
	d, err := askParameters(ctx, w.env, o, w.nameFor(o.profile, broken))
	if err == nil && d.BaseURL != "" {
		err = w.offerBackend(ctx, hostOf(d.BaseURL))
	}
	if err == nil {
		err = w.completeSource(ctx, o, &d)
	}
	if err != nil {
		return api.Credential{}, err
	}
	saved, err := w.save(ctx, d)
	if err != nil || d.Source.Env == "" || saved.Health != inject.Failed {
		return saved, err
	}

	question := fmt.Sprintf("The running serve was started without %s. Save a copy of it in %s?", d.Source.Env, w.secretFile(d))
	if agreed, err := w.env.Confirm(ctx, question); !agreed {
		return saved, err
	}
	if err := w.saveSecret(&d, o.variables.get(o.variable)); err != nil {
		return saved, err
	}
	return w.save(ctx, d)
}

// nameFor returns the new credential's name. It replaces a broken one for the same models, because with two
// the user would have to choose in every session. It never replaces another.
func (w *wizard) nameFor(profile string, broken api.Credential) string {
	family, _, _ := strings.Cut(profile, "-")
	if strings.HasPrefix(broken.Profile, family) {
		return broken.Name
	}
	name := family
	for n := 2; findByName(w.credentials, name).Name != ""; n++ {
		name = family + "-" + strconv.Itoa(n)
	}
	return name
}

// completeSource gets the secret of an option that needs one, and offers to have a sign-in renewed.
func (w *wizard) completeSource(ctx context.Context, o option, d *inject.Definition) (err error) {
	switch found := o.variables.get(o.variable); {
	case o.paste == "":
		if err := try(ctx, *d); err != nil {
			return err
		}
		d.Source.Renew, err = askRenewal(ctx, w.env, *d)
		return err
	case o.isNoticed && found != "" && o.variables.inSettings[o.variable] != "":
		return w.saveSecret(d, found)
	case o.isNoticed && found != "":
		d.Source.Env = o.variable
		return nil
	}
	secret, err := w.env.AskSecret(ctx, "Paste the "+o.paste+", which is not shown, and press Enter:")
	if err != nil {
		return err
	}
	if err := w.saveSecret(d, secret); err != nil {
		return err
	}
	return try(ctx, *d)
}

// try reads a credential's source, because the server would accept one that gives no token, and only warn.
func try(ctx context.Context, d inject.Definition) error {
	trial, err := inject.Load(ctx, d)
	if err != nil {
		return fmt.Errorf("nothing was saved: %w", err)
	}
	trial.Close()
	return nil
}

func (w *wizard) saveSecret(d *inject.Definition, secret string) error {
	d.Source = inject.Source{File: w.secretFile(*d)}
	return w.undoable(config.SaveSecret(d.Source.File, secret))
}

// secretFile names a gateway's file after its host. The server reads a file as soon as it changes, so with
// a shared file it could send the new secret to the old credential's host.
func (w *wizard) secretFile(d inject.Definition) string {
	base := strings.TrimSuffix(d.Profile+"-"+strings.ReplaceAll(hostOf(d.BaseURL), ":", "-"), "-") + ".secret"
	file := filepath.Join(filepath.Dir(w.configFile), base)
	if slices.ContainsFunc(w.credentials, func(c api.Credential) bool { return c.File == file && c.Name != d.Name }) {
		return filepath.Join(filepath.Dir(w.configFile), d.Name+"."+base)
	}
	return file
}

// undoable takes the results of a function that has changed a file.
func (w *wizard) undoable(undo func() error, err error) error {
	if err == nil {
		w.undos = append(w.undos, undo)
	}
	return err
}

// save writes d into the configuration, has the server reload, and returns what the server makes of d.
func (w *wizard) save(ctx context.Context, d inject.Definition) (api.Credential, error) {
	detected := detectedCredentials(w.credentials, d.Name)
	if err := w.undoable(config.SaveCredential(w.configFile, d, detected)); err != nil {
		return api.Credential{}, err
	}
	reloaded, err := w.admin.Reload(ctx)
	if err != nil {
		return api.Credential{}, fmt.Errorf("nothing was saved: %w", err)
	}
	w.undos = nil
	w.env.Warn(reloaded.Warnings...)
	if !command.SameFile(reloaded.File, w.configFile) {
		return api.Credential{}, fmt.Errorf("the credential is saved in %s, but the running serve uses %s: add %s under credentials there and run `sandstile reload`, or stop that serve",
			w.configFile, cmp.Or(reloaded.File, "another configuration folder"), config.FormatCredential(d))
	}
	now, err := w.admin.Credentials(ctx)
	if err != nil {
		return api.Credential{}, err
	}

	w.env.Messagef("Saved the credential %s, from the %s.", d.Name, d.Source)
	for _, other := range detected {
		w.env.Messagef("The configuration also lists %s, which needs %s set when serve starts.", other.Name, other.Source.Env)
	}
	for _, old := range w.credentials {
		if findByName(now, old.Name).Name == "" {
			w.env.Messagef("The credential %s, from serve's %s, is used again once you list it there with its base_url.", old.Name, old.Source)
		}
	}
	w.credentials = now
	return findByName(now, d.Name), nil
}

// detectedCredentials returns the credentials that the server has taken from its environment, except the
// named one. The server's variables may differ from this process's, so it goes by the server's list, and
// leaves out a key that it would send to another host than the server does.
func detectedCredentials(credentials []api.Credential, except string) []inject.Definition {
	var detected []inject.Definition
	for _, d := range config.EnvCredentials() {
		c := findByName(credentials, d.Name)
		if d.Name != except && c.Profile == d.Profile && c.Source == d.Source.String() && slices.Contains(c.Hosts, hostOf(config.BaseURL(d))) {
			detected = append(detected, d)
		}
	}
	return detected
}
