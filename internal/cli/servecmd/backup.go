package servecmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/server/store/sqlite"
)

// NewBackupCommand returns the backup command.
func NewBackupCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the running server's database into a new file",
		Long: `Copy the sessions, rules and records as they are at one moment. The server keeps
handling requests meanwhile.

FILE must not exist yet, and appears only after the copy has passed SQLite's
integrity check. If FILE is -, the copy goes to stdout and is not checked.

The copy contains the sessions' passwords and stand-ins. It contains no real
credential, and neither the CA nor the admin token.`,
		Args: command.OneArg("FILE"),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			path := args[0]
			if path == "-" {
				if env.OutIsTerminal {
					return errors.New("the copy is no text: send stdout to a file")
				}
				_, err := admin.Backup(ctx, env.Out)
				return err
			}
			size, err := backUpToFile(ctx, admin, path)
			if err != nil {
				return err
			}
			return env.Resultf("Wrote %s (%s).", path, format.DiskSize(size))
		}),
	}
}

// backUpToFile downloads the database into a temporary file, checks it, and only then renames it to path.
func backUpToFile(ctx context.Context, admin *client.Client, path string) (size int64, err error) {
	if _, err := os.Lstat(path); err == nil {
		return 0, fmt.Errorf("%s exists already: name a new file", path)
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		pathErr.Op, pathErr.Path = "cannot write", path // The user has never heard of the temporary file.
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	size, err = admin.Backup(ctx, partial)
	if err := errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return 0, err
	}
	if err := sqlite.Check(ctx, partial.Name()); err != nil {
		return 0, fmt.Errorf("no copy is kept, because the database did not pass its check: %w", err)
	}
	return size, os.Rename(partial.Name(), path)
}
