package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/store"
)

func newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the database of the running serve into a new file",
		Long: `Copy the sessions, rules and records as they are at one moment, while requests go on.
FILE must not exist, and appears only once the copy has passed SQLite's integrity
check. With - the copy goes to stdout, unchecked.

It holds the sessions' passwords and stand-ins, but no real credential, CA or admin token.`,
		Args: needs("FILE"),
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			if args[0] != "-" {
				return backUp(ctx, serve, args[0])
			}
			if isTerminal(os.Stdout) {
				return errors.New("the copy is no text: send stdout to a file")
			}
			_, err := serve.Backup(ctx, os.Stdout)
			return err
		}),
	}
}

func backUp(ctx context.Context, serve *client.Client, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists already: name a new file", path)
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		pathErr.Op, pathErr.Path = "cannot write", path // the user never named the partial file
	}
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	size, err := serve.Backup(ctx, partial)
	if err := errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := store.Check(ctx, partial.Name()); err != nil {
		return fmt.Errorf("no copy is kept, because the database did not pass its check: %w", err)
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	_, err = fmt.Printf("Wrote %s (%s).\n", printable(path), humanize.IBytes(uint64(size)))
	return err
}
