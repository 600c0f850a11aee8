package launch

import (
	"archive/tar"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// A Program is the path, on the host, of a build of Sandstile that can run in the engine's containers.
type Program string

// FindProgram returns a build for Linux on the given architecture. It prefers a file named
// sandstile-linux-ARCH beside the running program, and otherwise takes the running program itself.
func FindProgram(arch string) (Program, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	self, err = filepath.EvalSymlinks(self)
	if err != nil {
		return "", err
	}
	sibling := filepath.Join(filepath.Dir(self), "sandstile-linux-"+arch)
	if _, err := os.Stat(sibling); err == nil {
		return Program(sibling), nil
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		return "", fmt.Errorf("the sandbox needs Sandstile's program for Linux at %s: take it from the release archive for linux_%s, "+
			"or in a clone run `CGO_ENABLED=0 GOOS=linux GOARCH=%[2]s go build -o %[1]s ./cmd/sandstile`", sibling, arch)
	}
	return Program(self), nil
}

// addTo adds the program to an archive for the tools volume.
func (p Program) addTo(a *archive) {
	file, err := os.Open(string(p))
	if err != nil {
		a.err = err
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		a.err = err
		return
	}
	a.add(tar.Header{Name: path.Base(sandbox.ProgramPath), Mode: 0o755, Size: info.Size()}, file)
}

// explainFailure adds a hint to the engine's error if the program could not start because it
// needs a C library that the image lacks.
func (p Program) explainFailure(err error) error {
	lacksLibrary := strings.Contains(err.Error(), "no such file or directory") || strings.Contains(err.Error(), "GLIBC")
	isSelf := !strings.Contains(filepath.Base(string(p)), "-linux-")
	if lacksLibrary && isSelf && builtWithCgo() {
		return fmt.Errorf("%w; this build of Sandstile needs this machine's C library there, and one made with CGO_ENABLED=0 does not", err)
	}
	return err
}

func builtWithCgo() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"})
}
