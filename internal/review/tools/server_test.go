//go:build unix

package tools

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

type client struct {
	t *testing.T
	*mcp.ClientSession
}

func connect(t *testing.T, options Options) client {
	fromClient, toServer := io.Pipe()
	fromServer, toClient := io.Pipe()
	served := make(chan error, 1)
	go func() { served <- Serve(t.Context(), options, "test", fromClient, toClient) }()
	session := assert.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil))(t)
	t.Cleanup(func() {
		_ = session.Close()
		assert.NoError(t, <-served)
	})
	return client{t, session}
}

// call returns a tool's answer, prefixed with "error: " if the tool failed.
func (c client) call(tool, arguments string) string {
	c.t.Helper()
	result := assert.Must(c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}))(c.t)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return "error: " + text
	}
	return text
}

func TestToolsReadRepositoryWithoutChangingIt(t *testing.T) {
	repo := testrepo.New(t, testrepo.Files{"a.go": "one\r\ntwo\n", "docs/b.md": "Two\n", "picture": "\x00two", ".gitattributes": "* -diff\n", ".gitignore": "*.log\n"})
	base := repo.Head()
	repo.Commit(testrepo.Files{"docs/b.md": "Two\ncommitted\n"})
	before := repo.Write(testrepo.Files{"new\nline": "untracked\n", "link": "-> docs", "x.log": "ignored"}).Read()
	task := repo.Subfolder("../task").Write(testrepo.Files{"text": "the task"}).Subfolder("text").Dir
	c := connect(t, Options{Dir: repo.Dir, Base: base, TaskFile: task})

	for args, want := range map[string]string{
		`list {}`:                ".gitattributes (8 bytes)\n.gitignore (6 bytes)\na.go (9 bytes)\ndocs/\nlink -> docs\n\"new\\nline\" (10 bytes)\npicture (4 bytes)\nx.log (7 bytes)\n",
		`list {"path":"link"}`:   "link/b.md (14 bytes)\n",
		`read {"path":"./a.go"}`: "1\tone\n2\ttwo\n",
		`read {"path":"` + repo.Dir + `/a.go","from":2}`:  "2\ttwo\n",
		`read {"path":":task"}`:                           "1\tthe task\n",
		`read {"path":"picture"}`:                         "1\t\\0two\n",
		`search {"pattern":"(?i)two"}`:                    "a.go:2:two\ndocs/b.md:1:Two\npicture:1:\\0two\n",
		`search {"pattern":"(?i)two","name":"docs/*.md"}`: "docs/b.md:1:Two\n",
		`search {"pattern":"absent"}`:                     "[There is nothing to show.]",
	} {
		tool, arguments, _ := strings.Cut(args, " ")
		if diff := cmp.Diff(want, c.call(tool, arguments)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", args, diff)
		}
	}
	assert.Contains(t, c.call("diff", `{}`), "1\t0\tdocs/b.md\n", " Two\n+committed\n", "+untracked\n")
	if diff := c.call("diff", `{"path":"docs"}`); strings.Contains(diff, "untracked") || strings.Contains(c.call("diff", `{}`), "ignored") {
		t.Errorf("a diff has too much:\n%s", diff)
	}
	if diff := cmp.Diff(before, repo.Read()); diff != "" || !strings.Contains(repo.Status(), "?? link") {
		t.Errorf("the repository has changed:\n%s", diff)
	}

	var served []string
	for tool, err := range c.Tools(t.Context(), nil) {
		assert.NoError(t, err)
		served = append(served, tool.Name)
		if !tool.Annotations.ReadOnlyHint || !slices.Contains(Allowed(), NamePrefix+"__"+tool.Name) {
			t.Errorf("%s is not listed, or not marked read-only", tool.Name)
		}
	}
	slices.Sort(served)
	if strings.Join(served, " ") != "diff list read search" {
		t.Errorf("the tools are %s", served)
	}
}

func TestDiffIgnoresSettingsThatHideChanges(t *testing.T) {
	repo := testrepo.New(t, testrepo.Files{"a.py": `x = "$Id$"`, ".gitmodules": "[submodule \"m\"]\npath = m\nignore = all\n"})
	repo.Subfolder("m").Write(nil)
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",m")
	repo.Git("commit", "--message=a submodule")
	repo.Git("update-index", "--cacheinfo", "160000,"+strings.Repeat("2", 40)+",m")
	repo.Write(testrepo.Files{"a.py": `x = "$Id: "; hidden(); y = "$"`, ".gitattributes": "* ident -diff\n"})
	assert.Contains(t, connect(t, Options{Dir: repo.Dir, Base: repo.Head()}).call("diff", `{}`), "hidden()", "+Subproject commit 2222")
}

func TestNoToolReadsOutsideTheRepository(t *testing.T) {
	repo := testrepo.New(t, testrepo.Files{"a": "1"})
	outer := repo.Subfolder("../outer").Write(testrepo.Files{"hidden-name": "hidden-content"}).Dir
	repo.Git("config", "http.extraheader", "hidden-token")
	repo.Write(testrepo.Files{"file": "-> " + outer + "/hidden-name", "up": "-> ../outer", "docs/twice": "-> ../up", "config": "-> .git/config", "inner": "-> .git"})
	assert.NoError(t, syscall.Mkfifo(filepath.Join(repo.Dir, "pipe"), 0o600))
	c := connect(t, Options{Dir: repo.Dir, Base: repo.Head()})

	for _, path := range []string{
		outer, outer + "/hidden-name", "../outer", "../outer/hidden-name", "file", "up", "up/hidden-name", "docs/twice/hidden-name", "docs/../../outer",
		".git", ".git/config", "config", "inner", "inner/config", ":task", "pipe", ":(top)../outer", "",
	} {
		for _, tool := range []string{"list", "read", "search", "diff"} {
			arguments := fmt.Sprintf(`{"path":%q%s}`, path, map[string]string{"list": `,"recursive":true`, "search": `,"pattern":"hidden"`}[tool])
			if got := c.call(tool, arguments); regexp.MustCompile(`hidden-(content|token|name \()|HEAD \(`).MatchString(got) || tool == "read" && !strings.HasPrefix(got, "error: ") {
				t.Errorf("%s %s gave %q", tool, arguments, got)
			}
		}
	}
}

func TestLongAnswerIsPagedWithoutLoss(t *testing.T) {
	content := strings.Repeat("word ", 30_000) + "the end"
	repo := testrepo.New(t, nil).Write(testrepo.Files{"long": content})
	c := connect(t, Options{Dir: repo.Dir})
	var got strings.Builder
	for from, more := "1", true; more; {
		page := c.call("read", `{"path":"long","from":`+from+`}`)
		if len(page) > maxPage+100 {
			t.Fatalf("a page has %d bytes", len(page))
		}
		page, from, more = strings.Cut(strings.TrimSuffix(page, ".]"), "[There is more. Call again with from=")
		got.WriteString(strings.NewReplacer("1\t", "", "\n", "").Replace(page))
	}
	if got.String() != content {
		t.Errorf("got %d bytes, want %d", got.Len(), len(content))
	}
	assert.Contains(t, c.call("search", `{"pattern":"^word.*the end$"}`), "long:1:word")
	assert.Contains(t, c.call("diff", `{}`), "+word word", "Call again with from=")
}
