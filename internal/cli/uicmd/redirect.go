package uicmd

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/cli/command"
)

const (
	// redirectLifetime is how long a redirect file and its link last. It covers a browser's first start.
	redirectLifetime      = time.Minute
	redirectFilePattern   = "sandstile-sign-in-*.html"
	removeRedirectCommand = "remove-redirect"

	redirectPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="refresh" content="0;url=%[1]s">
<title>Sandstile</title>
<a href="%[1]s">Open Sandstile's page</a>
`
)

// redirectFolder returns the home folder on Linux, because a browser in a snap has a /tmp of its
// own and cannot read hidden folders. On other systems the temporary folder is private to the user.
func redirectFolder(env *command.Env) (string, error) {
	if runtime.GOOS == "linux" {
		return env.HomeDir()
	}
	return os.TempDir(), nil
}

// writeRedirect writes a file that sends a browser on to link, and that only this user can read.
// It also removes expired redirect files, which a shutdown of the machine may have left behind.
func writeRedirect(env *command.Env, link string) (path string, err error) {
	folder, err := redirectFolder(env)
	if err != nil {
		return "", err
	}
	leftovers, _ := fs.Glob(os.DirFS(folder), redirectFilePattern)
	for _, name := range leftovers {
		removeIfExpired(filepath.Join(folder, name))
	}
	file, err := os.CreateTemp(folder, redirectFilePattern)
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(file, redirectPage, html.EscapeString(link))
	if err := errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return filepath.Abs(file.Name())
}

// fileURL returns the URL of an absolute path. Its path starts with a slash even before a drive letter.
func fileURL(path string) string {
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return u.String()
}

// removeIfExpired removes a redirect file whose link has expired. It returns false while the link is still valid.
func removeIfExpired(path string) (expired bool) {
	info, err := os.Lstat(path)
	if err == nil && time.Since(info.ModTime()).Abs() < redirectLifetime {
		return false
	}
	_ = os.Remove(path) // A file that cannot be removed is harmless by now.
	return true
}

// newRemoveRedirectCommand returns the hidden command that ui starts in the background, so that
// ui itself need not wait for the browser.
func newRemoveRedirectCommand() *cobra.Command {
	return &cobra.Command{
		Use:    removeRedirectCommand + " FILE",
		Short:  "Remove the file that ui has given to a browser, once its link has expired",
		Hidden: true,
		Args:   command.OneArg("FILE"),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			path := args[0]
			if isRedirect, _ := filepath.Match(redirectFilePattern, filepath.Base(path)); !isRedirect {
				return fmt.Errorf("%s is not a file that ui has made", path)
			}
			for !removeIfExpired(path) {
				select {
				case <-time.After(time.Second):
				case <-ctx.Done(): // The user may be logging out.
					return os.Remove(path)
				}
			}
			return nil
		}),
	}
}
