package launch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	image "github.com/sandstile/sandstile/deploy/sandbox"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

const defaultImagePrefix = "sandstile-sandbox:"

// npmInstall matches the command with which the Dockerfile installs the agents of the shared image.
var npmInstall = regexp.MustCompile(`npm install --global [^&]*`)

// dockerfile returns the Dockerfile of the default image, with the agents' packages in place of its own.
func dockerfile(agents agent.Set) (string, error) {
	var npm, debian []string
	for _, d := range agents {
		if d.Package == "" {
			return "", fmt.Errorf("the entry of the agent %s has no package: add package and version to it, or name an image that has the agent with --image", d.Name)
		}
		// The names become part of a shell command, and they have come from the server or from a stored session.
		if err := d.CheckPackages(); err != nil {
			return "", fmt.Errorf("the entry of the agent %s: %w", d.Name, err)
		}
		npm, debian = append(npm, d.Package+"@"+d.Version), append(debian, d.DebianPackages...)
	}
	install := "true "
	if len(npm) > 0 {
		install = "npm install --global " + strings.Join(npm, " ") + " "
	}
	text := npmInstall.ReplaceAllLiteralString(image.Dockerfile, install)
	if slices.Sort(debian); len(debian) > 0 {
		text += "RUN apt-get update && apt-get install --yes --no-install-recommends " + strings.Join(slices.Compact(debian), " ") + " && rm -rf /var/lib/apt/lists/*\n"
	}
	return text, nil
}

// DefaultImage returns the name of the default image for some agents. Its tag is a hash of the
// Dockerfile, so that another package or version leads to a new build.
func DefaultImage(agents agent.Set) (string, error) {
	text, err := dockerfile(agents)
	return imageName(text), err
}

func imageName(dockerfile string) string {
	sum := sha256.Sum256([]byte(dockerfile))
	return fmt.Sprintf("%s%x", defaultImagePrefix, sum[:6])
}

// IsDefaultImage reports whether name is any version of a default image.
func IsDefaultImage(name string) bool { return strings.HasPrefix(name, defaultImagePrefix) }

// FetchImage builds the sandbox's default image or pulls any other. It writes the engine's output to progress.
func (l *Launcher) FetchImage(ctx context.Context, name string, progress io.Writer) error {
	text, err := dockerfile(l.Agents)
	if err == nil && name == imageName(text) {
		err = engine.New(l.Plan.Engine).BuildImage(ctx, name, text, progress)
	} else {
		err = engine.New(l.Plan.Engine).PullImage(ctx, name, progress)
	}
	if err != nil {
		return fmt.Errorf("there is no image %s, since %w", name, err)
	}
	return nil
}
