package main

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
)

func newUICommand() *cobra.Command {
	var printOnly bool
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the page, with the pending entries and each session's Network list",
		Long: `Open the page in your browser ($BROWSER, or the system's), and print a link to it.
A link lets one tab in, within 10 minutes.

The browser gets its own link in a private file, which is removed after a minute.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
			link, err := serve.PageLink(ctx)
			if err != nil {
				return err
			}
			fmt.Println(printable(link))
			if printOnly {
				return nil
			}
			if link, err = serve.PageLinkFor(ctx, redirectLifetime); err != nil { // another, so that the printed one stays good
				return err
			}
			if err := openPrivately(ctx, link); err != nil {
				say("No browser was opened: %v. Open the link yourself, within 10 minutes.", err)
			} else {
				say("Opening the page in your browser. This link lets one more tab in, within 10 minutes.")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&printOnly, "no-open", false, "only print the link")
	cmd.AddCommand(newRemoveRedirectCommand())
	return cmd
}

// openPrivately keeps the link out of the browser's arguments, which other users can read.
func openPrivately(ctx context.Context, link string) error {
	opener, err := browserCommand()
	if err != nil {
		return err
	}
	path, err := writeRedirect(link)
	if err != nil {
		return err
	}
	if err = removeLater(ctx, path); err == nil {
		err = openInBrowser(ctx, opener, fileURL(path))
	}
	if err != nil {
		_ = os.Remove(path) // or the next call does
	}
	return err
}

func browserCommand() ([]string, error) {
	opener := strings.Fields(os.Getenv("BROWSER"))
	switch {
	case len(opener) > 0:
		if _, err := exec.LookPath(os.Getenv("BROWSER")); err == nil { // a path with a space
			opener = []string{os.Getenv("BROWSER")}
		}
	case runtime.GOOS == "darwin":
		opener = []string{"open"}
	case runtime.GOOS == "windows":
		opener = []string{"rundll32", "url.dll,FileProtocolHandler"}
	case os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "":
		return nil, errors.New("there is no display")
	default:
		opener = []string{"xdg-open"}
	}
	return opener, nil
}

// openInBrowser does not wait, since an opener may last as long as its browser.
func openInBrowser(ctx context.Context, opener []string, link string) error {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), opener[0], append(opener[1:], link)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return name == environment.AdminTokenVariable || environment.IsProxyURL(value) // the browser is no sandbox
	})
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
