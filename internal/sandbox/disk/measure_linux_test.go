package disk

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// randomMiB returns content that keeps its size on a file system that compresses.
func randomMiB() []byte {
	content := make([]byte, mib)
	_, _ = rand.Read(content)
	return content
}

func TestMeasureCountsAllocatedBytesOnce(t *testing.T) {
	for name, c := range map[string]struct {
		create  func(t *testing.T, root *os.Root, proc string)
		wantMiB int64
	}{
		"a file with two names": {func(t *testing.T, root *os.Root, _ string) {
			assert.NoError(t, root.WriteFile("a", randomMiB(), 0o600))
			assert.NoError(t, root.Link("a", "b"))
		}, 1},
		"a sparse file": {func(t *testing.T, root *os.Root, _ string) {
			file := assert.Must(root.Create("a"))(t)
			defer file.Close()
			assert.NoError(t, file.Truncate(gib))
		}, 0},
		"a link to the outside": {func(t *testing.T, root *os.Root, _ string) {
			outside := t.TempDir()
			assert.NoError(t, os.WriteFile(filepath.Join(outside, "a"), randomMiB(), 0o600))
			assert.NoError(t, root.Symlink(outside, "a"))
		}, 0},
		"empty files": {func(t *testing.T, root *os.Root, _ string) {
			for i := range 2 * mib / entrySize {
				assert.NoError(t, root.WriteFile(fmt.Sprint(i), nil, 0o600))
			}
		}, 2},
		"a path longer than the kernel takes": {func(t *testing.T, root *os.Root, _ string) {
			deep := strings.Repeat(strings.Repeat("d", 200)+"/", 30)
			assert.NoError(t, root.MkdirAll(deep, 0o700))
			assert.NoError(t, root.WriteFile(deep+"a", randomMiB(), 0o600))
		}, 1},
		"a deleted file that two processes hold": {func(t *testing.T, root *os.Root, proc string) {
			assert.NoError(t, root.WriteFile("a", randomMiB(), 0o600))
			file := assert.Must(root.Open("a"))(t)
			t.Cleanup(func() { _ = file.Close() })
			assert.NoError(t, root.Remove("a"))
			for _, pid := range []string{"1", "2"} {
				assert.NoError(t, os.MkdirAll(filepath.Join(proc, pid, "fd"), 0o700))
				assert.NoError(t, os.Symlink(fmt.Sprint("/proc/self/fd/", file.Fd()), filepath.Join(proc, pid, "fd/3")))
			}
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			root, proc := assert.Must(os.OpenRoot(t.TempDir()))(t), t.TempDir()
			defer root.Close()
			c.create(t, root, proc)
			if got := assert.Must(Measure(t.Context(), root.Name(), proc, gib))(t); got/mib != c.wantMiB {
				t.Errorf("got %d bytes, want %d MiB and a little", got, c.wantMiB)
			}
		})
	}
}

func TestWatchReportsAtOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	in, out := io.Pipe()
	go func() { _ = out.CloseWithError(Watch(ctx, out, os.TempDir(), os.TempDir())) }()
	var free FreeSpace
	assert.NoError(t, json.NewDecoder(in).Decode(&free))
	if free[0] <= 0 || free[2] <= 0 {
		t.Errorf("got %d", free)
	}
	cancel()
	assert.Must(io.Copy(io.Discard, in))(t)
}

func BenchmarkMeasure100000Files(b *testing.B) {
	folder := b.TempDir()
	for i := range 100_000 {
		path := filepath.Join(folder, fmt.Sprint(i/10), fmt.Sprint(i))
		assert.NoError(b, os.MkdirAll(filepath.Dir(path), 0o700))
		assert.NoError(b, os.WriteFile(path, nil, 0o600))
	}
	for b.Loop() {
		assert.Must(Measure(b.Context(), folder, folder+"/none", 20*gib))(b)
	}
}
