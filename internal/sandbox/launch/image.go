package launch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	image "github.com/sandstile/sandstile/deploy/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

const defaultImageName = "sandstile-sandbox:"

// IsDefaultImage reports whether name is that of any version of the default image.
func IsDefaultImage(name string) bool { return strings.HasPrefix(name, defaultImageName) }

// DefaultImage is named after its Dockerfile, so that a new one is built anew.
func DefaultImage() string {
	sum := sha256.Sum256([]byte(image.Dockerfile))
	return fmt.Sprintf("%s%x", defaultImageName, sum[:6])
}

// FetchImage builds the default image or pulls any other, and shows how that goes.
func FetchImage(ctx context.Context, e engine.Engine, name string, progress io.Writer) error {
	cmd := e.Command(ctx, "pull", "--", name)
	if name == DefaultImage() {
		cmd = e.Command(ctx, "build", "--tag", name, "-")
		cmd.Stdin = strings.NewReader(image.Dockerfile)
	}
	// Not a terminal, which a process outside its foreground may not be allowed to write to.
	cmd.Stdout = struct{ io.Writer }{progress}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("there is no image %s, since `%s %s` failed: %w", name, e, cmd.Args[1], err)
	}
	return nil
}

// A Program is the path of a build of Sandstile that runs in the engine's containers.
type Program string

// FindProgram prefers a build for Linux that lies beside the running one.
func FindProgram(arch string) (Program, error) {
	own, err := os.Executable()
	if err == nil {
		own, err = filepath.EvalSymlinks(own)
	}
	if err != nil {
		return "", err
	}
	beside := filepath.Join(filepath.Dir(own), "sandstile-linux-"+arch)
	if _, err := os.Stat(beside); err == nil {
		return Program(beside), nil
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		return "", fmt.Errorf("the sandbox needs Sandstile's program for Linux at %s: take it from the release archive for linux_%s, "+
			"or in a clone run `CGO_ENABLED=0 GOOS=linux GOARCH=%[2]s go build -o %[1]s ./cmd/sandstile`", beside, arch)
	}
	return Program(own), nil
}

// hint says why p may not start in an image.
func (p Program) hint() string {
	info, ok := debug.ReadBuildInfo()
	if ok && !strings.Contains(filepath.Base(string(p)), "-linux-") && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		return "; this build of Sandstile needs this machine's C library there, and one made with CGO_ENABLED=0 does not"
	}
	return ""
}
