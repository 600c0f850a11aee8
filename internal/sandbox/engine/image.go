package engine

import (
	"context"
	"fmt"
	"io"
	"strings"
)

// HasImage reports whether the engine has an image, without pulling it.
func (c CLI) HasImage(ctx context.Context, image string) bool {
	return c.run(ctx, "image", "inspect", "--format", "{{.Id}}", "--", image) == nil
}

// PullImage pulls an image, and writes the engine's output to progress.
func (c CLI) PullImage(ctx context.Context, image string, progress io.Writer) error {
	return c.runWithProgress(ctx, nil, progress, "pull", "--", image)
}

// BuildImage builds an image from the text of a Dockerfile, and writes the engine's output to progress.
func (c CLI) BuildImage(ctx context.Context, image, dockerfile string, progress io.Writer) error {
	return c.runWithProgress(ctx, strings.NewReader(dockerfile), progress, "build", "--tag", image, "-")
}

func (c CLI) runWithProgress(ctx context.Context, stdin io.Reader, progress io.Writer, args ...string) error {
	// The wrapper makes the command write to a pipe even if progress is a terminal. The command
	// is not in the terminal's foreground, so it might not be allowed to write there.
	output := struct{ io.Writer }{progress}
	cmd := c.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, output, output
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("`%s %s` failed: %w", c.name, args[0], err)
	}
	return nil
}
