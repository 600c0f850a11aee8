// Package tools gives an agent four ways to read one repository, as an MCP server.
// None of them writes, runs a program of the repository's, or reads outside it.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// TaskPath is what the read tool knows the task's file by.
	TaskPath = ":task"
	// Outside is what the tools say of a path that leads elsewhere.
	Outside = "is outside the files of the repository"
)

// Options say what the tools show.
type Options struct {
	Dir  string // the top of a work tree
	Base string // the commit that diff compares with; "" if there is none yet
	Task string // a file that can be read as TaskPath, or ""
	// Ready, unless it is "", is a file to be made whenever a client has listed the tools.
	Ready string
}

type server struct {
	Options
	root *os.Root
	view view
}

// Serve answers one client, until that leaves or ctx ends.
func Serve(ctx context.Context, options Options, version string, in io.ReadCloser, out io.WriteCloser) error {
	root, err := os.OpenRoot(options.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	s := &server{Options: options, root: root}
	defer s.view.close()

	served := mcp.NewServer(&mcp.Implementation{Name: "sandstile", Version: version}, nil)
	add(served, "list", "List the files and folders in a folder of the repository, or all below it.", s.list)
	add(served, "read", "Read a file of the repository, with the numbers of its lines.", s.read)
	add(served, "search", "Find the lines in the repository's files that match a regular expression.", s.search)
	add(served, "diff", "Show the changes that are under review: a list of the files, and then their diff. One NUL makes even a script binary here; read shows such a file all the same.", s.diff)
	served.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if err == nil && method == "tools/list" && s.Ready != "" {
				err = os.WriteFile(s.Ready, nil, 0o600)
			}
			return result, err
		}
	})
	if err := served.Run(ctx, &mcp.IOTransport{Reader: in, Writer: out}); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func add[In paged](to *mcp.Server, name, description string, answer func(context.Context, In, *page) error) {
	tool := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, OpenWorldHint: new(false)}}
	mcp.AddTool(to, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		p := newPage(in.from())
		if err := answer(ctx, in, p); err != nil && !errors.Is(err, errPageFull) {
			return nil, nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: p.text()}}}, nil, nil
	})
}

// local returns a path as the root takes it. That, and not this, keeps it inside.
func (s *server) local(given string) (string, error) {
	name := given
	if inside, err := filepath.Rel(s.Dir, name); filepath.IsAbs(name) && err == nil {
		name = inside
	}
	name = path.Clean(filepath.ToSlash(name))
	if !filepath.IsLocal(name) || s.leadsIntoGit(name) {
		return "", fmt.Errorf("%q %s; give a path from its top", given, Outside)
	}
	return name, nil
}

// leadsIntoGit matters outside a sandbox, where the configuration there may hold a token.
func (s *server) leadsIntoGit(name string) bool {
	if target, err := filepath.EvalSymlinks(filepath.Join(s.Dir, name)); err == nil {
		name = filepath.ToSlash(strings.TrimPrefix(target, s.Dir))
	}
	return slices.ContainsFunc(strings.Split(name, "/"), isGitFolder)
}

func isGitFolder(name string) bool { return strings.EqualFold(name, ".git") }
