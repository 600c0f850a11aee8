package launch

import (
	"archive/tar"
	"context"
	"io"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// An archive writes files owned by root to a tar stream. After the first error its methods do nothing.
type archive struct {
	writer *tar.Writer
	err    error
}

func (a *archive) add(header tar.Header, content io.Reader) {
	if a.err != nil {
		return
	}
	header.Name = strings.TrimPrefix(header.Name, "/")
	header.ModTime = time.Now()
	a.err = a.writer.WriteHeader(&header)
	if a.err == nil && content != nil {
		_, a.err = io.Copy(a.writer, content)
	}
}

func (a *archive) addFolder(name string) {
	a.add(tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}, nil)
}

func (a *archive) addFile(name string, mode int64, content string) {
	a.add(tar.Header{Name: name, Mode: mode, Size: int64(len(content))}, strings.NewReader(content))
}

// copyInto puts the files that fill adds into a folder of a container that has not started.
func (l *Launcher) copyInto(ctx context.Context, role sandbox.Role, folder string, fill func(*archive)) error {
	return l.engine().CopyInto(ctx, l.name(role), folder, func(w io.Writer) error {
		a := &archive{writer: tar.NewWriter(w)}
		fill(a)
		if a.err != nil {
			return a.err
		}
		return a.writer.Close()
	})
}
