package conversation_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestLatestClaudeConversationMustHaveMessage(t *testing.T) {
	const id, message = "0000000-0000-4000-8000-000000000000", `{"type":"user"}`
	home, claude := t.TempDir(), assert.Must(agent.Builtin().Find("claude"))(t)
	for i, step := range []struct{ file, content, want string }{
		{"-repos-shop/0" + id + ".jsonl", `{"type":"mode"}`, ""},
		{"-repos-shop/1" + id + ".jsonl", message, "1" + id},
		{"-repos-other--claude-worktrees-feat/2" + id + ".jsonl", "{}\n" + message, "2" + id},
		{"-repos-shop/3" + id + ".jsonl", `{"type":"mode"}`, "2" + id},
		{"-repos-shop/1" + id + "/subagents/4" + id + ".jsonl", message, "2" + id},
		{"-repos-shop/--help.jsonl", message, "2" + id},
	} {
		path, written := filepath.Join(home, ".claude/projects", step.file), time.Unix(int64(1e9+i), 0)
		assert.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		assert.NoError(t, os.WriteFile(path, []byte(step.content), 0o600))
		assert.NoError(t, os.Chtimes(path, written, written))
		var packed bytes.Buffer
		assert.NoError(t, conversation.Pack(&packed, home, paths))
		if got, found, err := conversation.Latest(&packed, paths, claude.ConversationID); got != step.want || found != (got != "") || err != nil {
			t.Errorf("after %s: got %q, %v, want %q", step.file, got, err, step.want)
		}
	}
}
