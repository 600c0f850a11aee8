package launch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	image "github.com/sandstile/sandstile/deploy/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

const defaultImagePrefix = "sandstile-sandbox:"

// DefaultImage returns the name of the default image. Its tag is a hash of the Dockerfile, so
// that a changed Dockerfile leads to a new build.
func DefaultImage() string {
	sum := sha256.Sum256([]byte(image.Dockerfile))
	return fmt.Sprintf("%s%x", defaultImagePrefix, sum[:6])
}

// IsDefaultImage reports whether name is any version of the default image.
func IsDefaultImage(name string) bool { return strings.HasPrefix(name, defaultImagePrefix) }

// FetchImage builds the default image or pulls any other. It writes the engine's output to progress.
func FetchImage(ctx context.Context, engineName sandbox.EngineName, name string, progress io.Writer) error {
	var err error
	if name == DefaultImage() {
		err = engine.New(engineName).BuildImage(ctx, name, image.Dockerfile, progress)
	} else {
		err = engine.New(engineName).PullImage(ctx, name, progress)
	}
	if err != nil {
		return fmt.Errorf("there is no image %s, since %w", name, err)
	}
	return nil
}
