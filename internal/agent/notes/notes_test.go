//go:build unix

package notes

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A testUser has a new home folder, which is also the working folder.
type testUser struct {
	*testing.T
	home  string
	state state.Folder
}

// newTestUser creates the given files, each with its own name as its content.
func newTestUser(t *testing.T, files ...string) testUser {
	home := assert.Must(filepath.EvalSymlinks(t.TempDir()))(t)
	t.Setenv("HOME", home)
	for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	t.Chdir(home)
	u := testUser{t, home, state.Folder(filepath.Join(home, "state"))}
	for _, name := range files {
		u.write(name, name)
	}
	return u
}

func (u testUser) write(name, content string) {
	assert.NoError(u, os.MkdirAll(filepath.Dir(name), 0o700))
	assert.NoError(u, os.WriteFile(name, []byte(content), 0o600))
}

func (u testUser) link(link func(target, name string) error, target, name string) {
	assert.NoError(u, os.MkdirAll(filepath.Dir(name), 0o700))
	assert.NoError(u, link(filepath.Join(u.home, target), name))
}

func (u testUser) tick(names ...string) { assert.Must(Add(u.state, names))(u) }

func (u testUser) wantList(want ...string) {
	u.Helper()
	var got []string
	for _, note := range assert.Must(List(u.state))(u) {
		got = append(got, fmt.Sprint(note.Name, " ", note.Kind, " ", note.Ticked))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		u.Error(diff)
	}
}

func (u testUser) wantFiles(extra []string, repositories map[string]string, want ...string) map[string]File {
	u.Helper()
	files := assert.Must(Files(u.state, extra, repositories))(u)
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(files))); diff != "" {
		u.Error(diff)
	}
	return files
}

func (u testUser) wantRefusal(extra string, phrases ...string) {
	u.Helper()
	_, err := Files(u.state, []string{extra}, nil)
	assert.ErrorContains(u, err, phrases...)
}

func TestOnlyTickedNotesAreCopied(t *testing.T) {
	u := newTestUser(t, ".claude/CLAUDE.md", ".claude/rules/go/style.md", ".claude/rules/other.txt", ".claude/agents/a.md", ".claude/commands/c.md",
		".claude/skills/s/SKILL.md", ".claude/skills/s/bin/run", ".claude/skills/s/.git/config", ".claude/skills/none/x.md",
		".claude/projects/-p/memory/MEMORY.md", ".claude/projects/-p/1.jsonl", ".claude/settings.json")
	assert.NoError(t, os.Chmod(".claude/skills/s/bin/run", 0o700))
	assert.NoError(t, syscall.Mkfifo(".claude/skills/s/pipe", 0o600))
	u.wantFiles(nil, nil)

	u.tick("rules", ".claude/skills/s/SKILL.md", "CLAUDE.md", "agents/a.md")
	assert.Must(Remove(u.state, []string{"CLAUDE.md"}))(t)
	assert.NoError(t, os.Remove(".claude/agents/a.md"))
	u.wantList("CLAUDE.md instructions false", "rules/go/style.md rule true", "commands/c.md command false", "skills/s skill true",
		"projects/-p/memory memory false", "agents/a.md missing true")
	files := u.wantFiles(nil, nil, ".claude/rules/go/style.md", ".claude/skills/s/SKILL.md", ".claude/skills/s/bin/run")
	if run := files[".claude/skills/s/bin/run"]; !run.Executable || string(run.Content) != ".claude/skills/s/bin/run" || files[".claude/skills/s/SKILL.md"].Executable {
		t.Errorf("got %+v", files)
	}
}

func TestClaudeConfigDirIsHonoured(t *testing.T) {
	u := newTestUser(t, ".claude/rules/a.md", "work/rules/b.md")
	t.Setenv("CLAUDE_CONFIG_DIR", filepath.Join(u.home, "work"))
	u.tick("rules")
	u.wantFiles(nil, nil, ".claude/rules/b.md")
}

func TestConcurrentAddsLoseNoTick(t *testing.T) {
	names := []string{".claude/rules/a.md", ".claude/rules/b.md", ".claude/rules/c.md", ".claude/rules/d.md"}
	u := newTestUser(t, names...)
	var ticking sync.WaitGroup
	for _, name := range names {
		ticking.Go(func() {
			if _, err := Add(u.state, []string{name}); err != nil {
				t.Error(err)
			}
		})
	}
	ticking.Wait()
	u.wantFiles(nil, nil, names...)
}

func TestMemoryIsCopiedOnlyWithItsProject(t *testing.T) {
	if got := projectName(`/home/é/my_app.v2😀`); got != "-home---my-app-v2--" {
		t.Errorf("got %q", got)
	}
	u := newTestUser(t, "app/.git/HEAD")
	app := filepath.Join(u.home, "app")
	u.write("linked/.git", "gitdir: "+app+"/.git/worktrees/linked\n")
	name := memoryName(projectName(app))
	u.write(".claude/"+name+"/MEMORY.md", "")
	u.wantRefusal(name, "not in this sandbox", "--repo")
	u.tick(name)
	u.wantFiles(nil, map[string]string{u.home: "/repos/home"})
	u.wantFiles(nil, map[string]string{app: "/repos/app"}, ".claude/projects/-repos-app/memory/MEMORY.md")
	u.wantFiles(nil, map[string]string{filepath.Join(u.home, "linked"): "/repos/linked"}, ".claude/projects/-repos-linked/memory/MEMORY.md")
}

func TestExtraNotesAreFoundByNameOrPath(t *testing.T) {
	u := newTestUser(t, ".claude/agents/a.md", ".claude/CLAUDE.md", "CLAUDE.md", "tool/SKILL.md", "tool/x.py", "other/CLAUDE.md", "data.csv")
	u.tick("agents")
	u.wantFiles([]string{"agents/a.md", ".claude/CLAUDE.md", "CLAUDE.md", "tool"}, nil,
		".claude/CLAUDE.md", ".claude/agents/a.md", ".claude/rules/CLAUDE.md", ".claude/skills/tool/SKILL.md", ".claude/skills/tool/x.py")
	u.wantRefusal("data.csv", "is no note")
	u.wantRefusal(".claude", "is no note")
	u.wantRefusal("absent.md", "no such note")
	_, err := Files(u.state, []string{"CLAUDE.md", "other/CLAUDE.md"}, nil)
	assert.ErrorContains(t, err, "would both be ~/.claude/rules/CLAUDE.md")
}

func TestLinksToNotesAreFollowed(t *testing.T) {
	u := newTestUser(t, "dotfiles/rules/r.md", "dotfiles/s/SKILL.md", "dotfiles/a.md", "dotfiles/settings.json", ".codex/AGENTS.md")
	u.link(os.Symlink, ".codex/AGENTS.md", ".claude/CLAUDE.md")
	u.link(os.Symlink, "dotfiles/settings.json", ".claude/settings.json")
	u.link(os.Symlink, "dotfiles/rules", ".claude/rules")
	u.link(os.Symlink, "dotfiles/s", ".claude/skills/s")
	u.link(os.Symlink, "dotfiles/s", "dotfiles/s/circle")
	u.link(os.Symlink, "nowhere", "dotfiles/s/dangling")
	u.link(os.Link, "dotfiles/a.md", ".claude/agents/a.md")
	u.tick("CLAUDE.md", "rules", "skills", "agents")
	u.wantFiles(nil, nil, ".claude/CLAUDE.md", ".claude/agents/a.md", ".claude/rules/r.md", ".claude/skills/s/SKILL.md")
}

func TestPrivateFilesAreNeverCopied(t *testing.T) {
	for _, private := range []string{
		".claude/.credentials.json", ".claude/settings.json", ".claude/history.jsonl", ".claude/projects/-p/1.jsonl", ".claude/plans/p.md",
		".claude/new-in-a-later-release/x", ".claude.json", ".codex/auth.json", ".codex/config.toml", ".codex/sessions/2026/1.jsonl",
		"codex-home/auth.json", "state/admin-token", "dotfiles/settings.json", ".ssh/id",
	} {
		for kind, link := range map[string]func(string, string) error{"symbolic": os.Symlink, "hard": os.Link} {
			t.Run(private+" "+kind, func(t *testing.T) {
				u := newTestUser(t, private, ".claude/skills/s/SKILL.md")
				t.Setenv("CODEX_HOME", filepath.Join(u.home, "codex-home"))
				u.link(os.Symlink, "dotfiles/settings.json", ".claude/settings.local.json")
				u.wantRefusal(private, "is no note")
				u.link(link, private, "innocent.md")
				u.wantRefusal("innocent.md", "never copied")

				u.tick("skills/s")
				u.link(link, private, ".claude/skills/s/data")
				_, err := Files(u.state, nil, nil)
				assert.ErrorContains(t, err, "skills/s/data is a link", "never copied")
				_, err = Add(u.state, []string{"skills/s"})
				assert.ErrorContains(t, err, "never copied")
			})
		}
	}
}

func TestPrivateFileInLinkedFolderIsRefused(t *testing.T) {
	for _, private := range []string{".claude/todos/1.json", "app/.claude/settings.local.json", ".claude-work/projects/-p/1.jsonl"} {
		u := newTestUser(t, private, "s/SKILL.md")
		u.link(os.Symlink, filepath.Dir(private), "s/more")
		u.wantRefusal("s", private, "never copied")
	}
}

func TestNoteWithTokenIsRefused(t *testing.T) {
	u := newTestUser(t, ".claude/rules/good.md")
	token := "ghp_" + strings.Repeat("madeUp1", 6)
	u.write(".claude/rules/bad.md", "Use "+token)
	u.wantRefusal("rules", "bad.md holds a GitHub token")
	if _, err := Add(u.state, []string{"rules"}); err == nil || strings.Contains(err.Error(), token) {
		t.Errorf("got %v", err)
	}
	u.wantList("rules/bad.md rule false", "rules/good.md rule false")
}

func TestSizeAndFileCountAreLimited(t *testing.T) {
	u := newTestUser(t, "big/SKILL.md", "big/data", "wide/SKILL.md")
	assert.NoError(t, os.Truncate("big/data", maxTotalSize))
	u.wantRefusal("big", "over the limit of 32 MiB")

	// Each level links twice to the next, which doubles the number of paths.
	for i, folder := 0, "wide"; i < 14; i, folder = i+1, fmt.Sprint(i) {
		assert.NoError(t, os.Mkdir(fmt.Sprint(i), 0o700))
		u.link(os.Symlink, fmt.Sprint(i), folder+"/a")
		u.link(os.Symlink, fmt.Sprint(i), folder+"/b")
	}
	u.wantRefusal("wide", "over the limit of 10000 files")
}
