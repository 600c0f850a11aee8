package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestCopyOfChangeStoreIsAnotherInstallation(t *testing.T) {
	original := &changeStore{folder: filepath.Join(t.TempDir(), "a")}
	if label := assert.Must(original.installation())(t); label != "" {
		t.Errorf("it has the label %q before its first sandbox", label)
	}
	label := assert.Must(original.ensureInstallation())(t)
	if again := assert.Must(original.ensureInstallation())(t); again != label {
		t.Errorf("got the label %q and then %q", label, again)
	}

	copied := &changeStore{folder: filepath.Join(t.TempDir(), "b")}
	assert.NoError(t, os.CopyFS(copied.folder, os.DirFS(original.folder)))
	if assert.Must(copied.installation())(t) == label {
		t.Errorf("the copy has the label %q too", label)
	}
}

func TestFailedWriteKeepsEarlierFile(t *testing.T) {
	store := &changeStore{folder: t.TempDir()}
	write := func(text string) error {
		return store.writeFile("s_a", changesFile, func(file *os.File) error {
			_, err := io.WriteString(&limitedWriter{writer: file, remaining: 4}, text)
			return err
		})
	}
	assert.NoError(t, write("fits"))
	if err := write("too much"); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v, want %v", err, errTooLarge)
	}
	files := assert.Must(os.ReadDir(store.path("s_a", "")))(t)
	content := assert.Must(os.ReadFile(store.path("s_a", changesFile)))(t)
	if len(files) != 1 || string(content) != "fits" {
		t.Errorf("got the files %v, and the content %q", files, content)
	}
}

func TestChangeStoreReadsFormat1(t *testing.T) {
	store := &changeStore{folder: "testdata/format1"}
	stored := assert.Must(os.ReadFile(store.path("s_a", metadataFile)))(t)
	meta := assert.Must(store.readMetadata("s_a"))(t)
	assert.Contains(t, string(stored), string(assert.Must(json.Marshal(meta))(t)))

	var got []string
	content := assert.Must(os.ReadFile(store.path("s_a", changesFile)))(t)
	for changes, err := range archive.Read(bytes.NewReader(content)) {
		assert.NoError(t, err)
		patch := assert.Must(io.ReadAll(changes.Patch))(t)
		got = append(got, fmt.Sprintf("%s %.2s %.2s %s", changes.Name, changes.Base, changes.Parents, patch))
	}
	assert.Contains(t, fmt.Sprint(got), "[shop 11 [22] changes\n]")
}
