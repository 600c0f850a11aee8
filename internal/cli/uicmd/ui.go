// Package uicmd implements the ui command, which opens the web page in the user's browser. Start
// with [NewUICommand].
//
// A link to the page contains a sign-in code, and other users can read a process's arguments. The
// browser is therefore given a private file that redirects to the link; see redirect.go.
package uicmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
)

// NewUICommand returns the ui command.
func NewUICommand(env *command.Env) *cobra.Command {
	var printOnly bool
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the web page with the pending entries and each session's Network list",
		Long: `Open the web page in your browser, which is $BROWSER or the system's default, and
print a link to it. A link signs in one tab, and expires after 10 minutes.

The browser gets a separate link in a private file, which is removed after a minute.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			link, err := admin.PageLink(ctx)
			if err != nil {
				return err
			}
			fmt.Fprintln(env.Out, console.Escape(link))
			if printOnly {
				return nil
			}
			// The browser gets a second link, so that the printed one stays valid.
			browserLink, err := admin.PageLinkFor(ctx, redirectLifetime)
			if err != nil {
				return err
			}
			if err := openInBrowser(ctx, env, browserLink); err != nil {
				env.Messagef("No browser was opened: %v. Open the link yourself, within 10 minutes.", err)
			} else {
				env.Messagef("Opening the page in your browser. This link lets one more tab in, within 10 minutes.")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&printOnly, "no-open", false, "print the link, but do not open a browser")
	cmd.AddCommand(newRemoveRedirectCommand())
	return cmd
}

// openInBrowser opens link through a redirect file. It does not wait for the program that it
// starts, which may run for as long as the browser does.
func openInBrowser(ctx context.Context, env *command.Env, link string) (err error) {
	opener, err := browserCommand(env)
	if err != nil {
		return err
	}
	path, err := writeRedirect(env, link)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(path) // If this fails, a later writeRedirect removes the file.
		}
	}()

	remover, err := env.Detached(ctx, "ui", removeRedirectCommand, path)
	if err != nil {
		return err
	}
	if err := startAndRelease(remover); err != nil {
		return err
	}

	browser := exec.CommandContext(context.WithoutCancel(ctx), opener[0], append(opener[1:], fileURL(path))...)
	// The browser is not a sandbox, so it does not use a session's proxy. It does not need the admin token either.
	browser.Env = slices.DeleteFunc(slices.Clone(env.Environ), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return name == environment.AdminTokenVariable || environment.IsProxyURL(value)
	})
	return startAndRelease(browser)
}

// browserCommand returns the program and the arguments that open a URL.
func browserCommand(env *command.Env) ([]string, error) {
	browser := env.Getenv("BROWSER")
	if words := strings.Fields(browser); len(words) > 0 {
		if _, err := exec.LookPath(browser); err == nil { // The value may be one path with a space in it.
			return []string{browser}, nil
		}
		return words, nil
	}
	switch {
	case runtime.GOOS == "darwin":
		return []string{"open"}, nil
	case runtime.GOOS == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler"}, nil
	case env.Getenv("DISPLAY") == "" && env.Getenv("WAYLAND_DISPLAY") == "":
		return nil, errors.New("there is no display")
	default:
		return []string{"xdg-open"}, nil
	}
}

func startAndRelease(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
