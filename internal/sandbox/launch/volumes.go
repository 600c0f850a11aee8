package launch

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/sandbox"
)

func (s *Sandbox) makeVolume(ctx context.Context, role sandbox.Role) error {
	return s.Plan.Engine.Run(ctx, slices.Concat([]string{"volume", "create"}, s.Stay.Resources.Labels(), []string{s.Stay.Resources.Name(role)})...)
}

// unnamedVolume returns the flag for one that is removed with its container.
func unnamedVolume(folder string) string { return "--mount=type=volume,target=" + folder }

// stock gives the volumes the program, their owners and the notes. Engines differ on who owns
// a new volume, so a container of root's settles that, before any repository is there.
func (s *Sandbox) stock(ctx context.Context) error {
	e, parts, stocker := s.Plan.Engine, s.Stay.Resources, sandbox.Role(sandbox.InitVolumes)
	args := append(parts.Confined(stocker, s.Plan.ForHelper()), "--interactive", "--network=none", "--workdir=/", "--no-healthcheck",
		"--user=0:0", "--cap-add=CHOWN", "--cap-add=DAC_OVERRIDE", "--cap-add=FOWNER", "--entrypoint="+sandbox.Program)
	for role := range sandbox.Volumes {
		args = append(args, parts.Mount(e, role, true))
	}
	if err := s.createFirst(ctx, stocker, append(args, "--", s.Plan.Settings.Image, "inside", string(sandbox.InitVolumes))); err != nil {
		return err
	}
	if err := s.copyInto(ctx, stocker, path.Dir(sandbox.Program), s.addProgram); err != nil {
		return err
	}
	files, _ := json.Marshal(s.Notes) // its types cannot fail
	if err := e.Stream(ctx, bytes.NewReader(files), nil, "start", "--attach", "--interactive", parts.Name(stocker)); err != nil {
		if text := err.Error(); strings.Contains(text, "no such file or directory") || strings.Contains(text, "GLIBC") {
			err = fmt.Errorf("%w%s", err, s.Program.hint())
		}
		return fmt.Errorf("starting in the image %s: %w", s.Plan.Settings.Image, err)
	}
	return e.Run(ctx, "rm", "--volumes", parts.Name(stocker))
}

func (s *Sandbox) addProgram(a *archive) {
	program, err := os.Open(string(s.Program))
	if err != nil {
		a.err = err
		return
	}
	defer program.Close()
	size, _ := program.Seek(0, io.SeekEnd) // a wrong one fails the archive
	a.add(tar.Header{Name: path.Base(sandbox.Program), Mode: 0o755, Size: size}, io.NewSectionReader(program, 0, size))
}

// InitVolumes is the container's side of stock. It reads the notes.
func InitVolumes(r io.Reader) error {
	var files map[string]notes.File
	if err := json.NewDecoder(r).Decode(&files); err != nil {
		return fmt.Errorf("reading the notes: %w", err)
	}
	temp := sandbox.Volumes[sandbox.RoleTemp]
	return cmp.Or(handOver(sandbox.ReposFolder, nil), handOver(sandbox.StartFolder, nil), handOver(sandbox.HomeFolder, files),
		handOver(temp, nil), os.Chmod(temp, os.ModeSticky|0o777))
}

// handOver makes a volume the agent's, with those files in it.
func handOver(folder string, files map[string]notes.File) error {
	volume, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer volume.Close()
	put := func(name string, file notes.File) error {
		err := cmp.Or(volume.MkdirAll(path.Dir(name), 0o755), volume.WriteFile(name, file.Content, map[bool]os.FileMode{false: 0o644, true: 0o755}[file.Executable]))
		for ; err == nil && name != "."; name = path.Dir(name) {
			err = volume.Lchown(name, sandbox.UserID, sandbox.UserID)
		}
		return err
	}
	for name, file := range files {
		if err := put(name, file); err != nil {
			return err
		}
	}
	// An engine gives an empty volume the image's owner again at each mount.
	return cmp.Or(put(".sandstile-volume", notes.File{}), os.Chown(folder, sandbox.UserID, sandbox.UserID), os.Chmod(folder, 0o755))
}
