package launch

import (
	"archive/tar"
	"context"
	"io"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// An archive is files of root's for a folder in a container. After an error it does nothing.
type archive struct {
	*tar.Writer
	err error
}

func (a *archive) add(header tar.Header, content io.Reader) {
	if a.err != nil {
		return
	}
	header.Name, header.ModTime = strings.TrimPrefix(header.Name, "/"), time.Now()
	if a.err = a.WriteHeader(&header); a.err == nil && content != nil {
		_, a.err = io.Copy(a, content)
	}
}

func (a *archive) folder(name string) {
	a.add(tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}, nil)
}

func (a *archive) file(name string, mode int64, content string) {
	a.add(tar.Header{Name: name, Mode: mode, Size: int64(len(content))}, strings.NewReader(content))
}

// copyInto works on a container that has not started. Podman writes to a volume only if folder is in it.
func (s *Sandbox) copyInto(ctx context.Context, role sandbox.Role, folder string, fill func(*archive)) error {
	return s.Plan.Engine.Feed(ctx, func(w io.Writer) error {
		a := &archive{Writer: tar.NewWriter(w)}
		if fill(a); a.err != nil {
			return a.err
		}
		return a.Close()
	}, "cp", "--archive=false", "-", s.Stay.Resources.Name(role)+":"+folder)
}
