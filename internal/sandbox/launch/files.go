package launch

import (
	"archive/tar"
	"context"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// An archive is files for a container, by their absolute paths. After an error it does nothing.
type archive struct {
	*tar.Writer
	err error
}

func (a *archive) add(header tar.Header, content io.Reader) {
	if a.err != nil {
		return
	}
	header.Name, header.Gid, header.ModTime = strings.TrimPrefix(header.Name, "/"), header.Uid, time.Now()
	if a.err = a.WriteHeader(&header); a.err == nil && content != nil {
		_, a.err = io.Copy(a, content)
	}
}

func (a *archive) folder(name string, owner int) {
	a.add(tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, Uid: owner}, nil)
}

func (a *archive) file(name string, owner int, mode int64, content string) {
	a.add(tar.Header{Name: name, Mode: mode, Uid: owner, Size: int64(len(content))}, strings.NewReader(content))
}

// copyInto works on a container that has not started, and on its volumes.
func (s *Sandbox) copyInto(ctx context.Context, role sandbox.Role, fill func(*archive)) error {
	return s.Plan.Engine.Feed(ctx, func(w io.Writer) error {
		a := &archive{Writer: tar.NewWriter(w)}
		if fill(a); a.err != nil {
			return a.err
		}
		return a.Close()
	}, "cp", "-", s.Stay.Parts.Name(role)+":/")
}

// stock gives the volumes their owners, the program and the notes.
func (s *Sandbox) stock(a *archive) {
	for _, folder := range []string{sandbox.ReposFolder, sandbox.HomeFolder, sandbox.StartFolder} {
		a.folder(folder, sandbox.UserID)
		// The engine gives an empty volume the image's owner again at each mount.
		a.file(path.Join(folder, ".sandstile-volume"), sandbox.UserID, 0o444, "")
	}
	made := map[string]bool{".": true}
	for _, name := range slices.Sorted(maps.Keys(s.Notes)) {
		var missing []string
		for folder := path.Dir(name); !made[folder]; folder = path.Dir(folder) {
			missing, made[folder] = append(missing, folder), true
		}
		for _, folder := range slices.Backward(missing) {
			a.folder(path.Join(sandbox.HomeFolder, folder), sandbox.UserID)
		}
		note := s.Notes[name]
		a.file(path.Join(sandbox.HomeFolder, name), sandbox.UserID, map[bool]int64{false: 0o644, true: 0o755}[note.Executable], string(note.Content))
	}

	program, err := os.Open(string(s.Program))
	if err != nil {
		a.err = err
		return
	}
	defer program.Close()
	size, _ := program.Seek(0, io.SeekEnd) // a wrong one fails the archive
	a.add(tar.Header{Name: sandbox.Program, Mode: 0o755, Size: size}, io.NewSectionReader(program, 0, size))
}
