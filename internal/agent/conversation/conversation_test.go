package conversation_test

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var paths = agent.Builtin().InSandboxOf("").Conversation()

func listFiles(t *testing.T, home string) (names []string) {
	assert.NoError(t, fs.WalkDir(os.DirFS(home), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestPackIncludesOnlyConversationFiles(t *testing.T) {
	old, next := t.TempDir(), t.TempDir()
	var packed bytes.Buffer
	assert.NoError(t, conversation.Pack(&packed, old, paths))
	if packed.Len() > 0 {
		t.Error("an empty home has a conversation")
	}
	const claude, codex = ".claude/projects/-repos-a/1.jsonl", ".codex/sessions/2026/1.jsonl"
	assert.NoError(t, os.CopyFS(old, fstest.MapFS{
		claude: {Data: []byte("said")}, codex: {}, ".claude/settings.json": {}, ".codex/auth.json": {}, ".bashrc": {}, ".claude/projects/-repos-a/memory/MEMORY.md": {},
		".claude/projects/link": {Data: []byte("../../.codex/auth.json"), Mode: fs.ModeSymlink},
	}))
	written := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	assert.NoError(t, os.Chtimes(filepath.Join(old, claude), written, written))
	assert.NoError(t, conversation.Pack(&packed, old, paths))
	assert.NoError(t, conversation.Unpack(&packed, next, paths))

	if got := listFiles(t, next); !slices.Equal(got, []string{claude, codex}) {
		t.Errorf("got %q", got)
	}
	if info := assert.Must(os.Stat(filepath.Join(next, claude)))(t); info.Size() != 4 || !info.ModTime().Equal(written) {
		t.Errorf("it has %d bytes, from %s", info.Size(), info.ModTime())
	}
}

func TestUnpackRefusesOtherFiles(t *testing.T) {
	for _, header := range []tar.Header{
		{Name: ".bashrc"}, {Name: ".claude/projects/../settings.json"}, {Name: "/.claude/projects/a"},
		{Name: ".claude/projects/a", Typeflag: tar.TypeSymlink, Linkname: ".."},
	} {
		var packed bytes.Buffer
		assert.NoError(t, tar.NewWriter(&packed).WriteHeader(&header))
		home := t.TempDir()
		assert.ErrorContains(t, conversation.Unpack(&packed, home, paths), "no part of a conversation")
		if len(listFiles(t, home)) > 0 {
			t.Errorf("%s was unpacked", header.Name)
		}
	}
}

func TestPathsMayBePatternsAndMayChange(t *testing.T) {
	old, next := t.TempDir(), t.TempDir()
	assert.NoError(t, os.CopyFS(old, fstest.MapFS{".a/index": {}, ".a/auth": {}, ".a/x/chats/1": {}, ".a/x/chats/cache/1": {}, ".a/x/bin": {}, ".a/y/chats/2": {}}))
	earlier := conversation.Paths{Include: []string{".a/index", ".a/*/chats"}, Exclude: []string{".a/*/chats/cache"}}
	var packed bytes.Buffer
	assert.NoError(t, conversation.Pack(&packed, old, earlier))
	_, found, err := conversation.Latest(bytes.NewReader(packed.Bytes()), paths, nil)
	if found || err != nil {
		t.Errorf("another agent has a conversation: %t, %v", found, err)
	}

	current := conversation.Paths{Include: []string{".b"}, Exclude: []string{".a/y"}}
	assert.NoError(t, conversation.Unpack(&packed, next, current.Keeping(earlier)))
	assert.Equal(t, listFiles(t, next), []string{".a/index", ".a/x/chats/1"})
}
