package main

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	// redirectLifetime is how long a redirect's file and the link in it last. It covers a browser's first start.
	redirectLifetime = time.Minute
	redirectPattern  = "sandstile-sign-in-*.html"
	removeRedirect   = "remove-redirect"
)

// redirectFolder is the home itself on Linux, because a browser in a snap has a /tmp of its
// own and cannot read hidden folders. Elsewhere the temporary folder is the user's own.
func redirectFolder() (string, error) {
	if runtime.GOOS == "linux" {
		return os.UserHomeDir()
	}
	return os.TempDir(), nil
}

// writeRedirect returns a new file, which only this user can read, that sends a browser on to link.
func writeRedirect(link string) (path string, err error) {
	folder, err := redirectFolder()
	if err != nil {
		return "", err
	}
	leftovers, _ := fs.Glob(os.DirFS(folder), redirectPattern) // as a shutdown of the machine leaves them
	for _, name := range leftovers {
		removeIfExpired(filepath.Join(folder, name))
	}
	file, err := os.CreateTemp(folder, redirectPattern)
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(file, `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="refresh" content="0;url=%[1]s">
<title>Sandstile</title>
<a href="%[1]s">Open Sandstile's page</a>
`, html.EscapeString(link))
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return filepath.Abs(file.Name())
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String() // also before a drive letter
}

// removeIfExpired reports whether there is nothing more to wait for.
func removeIfExpired(path string) (done bool) {
	info, err := os.Lstat(path)
	if err == nil && time.Since(info.ModTime()).Abs() < redirectLifetime {
		return false
	}
	_ = os.Remove(path) // its link is no longer good, so it may stay if it must
	return true
}

// removeLater leaves the removal to a process of its own, so that ui need not wait for the browser.
func removeLater(ctx context.Context, path string) error {
	own, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), own, "ui", removeRedirect, path)
	cmd.SysProcAttr = ownSession()
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}

func newRemoveRedirectCommand() *cobra.Command {
	return &cobra.Command{
		Use:    removeRedirect + " FILE",
		Short:  "Remove the file that ui has given to a browser, when its link has expired",
		Hidden: true,
		Args:   needs("FILE"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if isOurs, _ := filepath.Match(redirectPattern, filepath.Base(args[0])); !isOurs {
				return fmt.Errorf("%s is not a file that ui has made", args[0])
			}
			for !removeIfExpired(args[0]) {
				select {
				case <-time.After(time.Second):
				case <-cmd.Context().Done(): // as when the user logs out
					return os.Remove(args[0])
				}
			}
			return nil
		}),
	}
}
