// Package tools is an MCP server that gives an agent four tools for reading one repository: list,
// read, search and diff. None of them writes, runs a program from the repository, or reads outside it.
// Start reading at [Serve].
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
	// TaskPath is the path under which the read tool offers the text of the pull request or issue.
	TaskPath = ":task"
	// OutsideMessage is part of the error for a path outside the repository.
	OutsideMessage = "is outside the files of the repository"
)

// Options say what the tools show.
type Options struct {
	Dir      string // the root of a work tree
	Base     string // the commit that diff compares with; empty if there is none yet
	TaskFile string // the file that is offered as TaskPath; empty for none
	// ReadyFile names a file to create whenever a client has listed the tools. It may be empty.
	ReadyFile string
}

type server struct {
	Options
	root  *os.Root
	index scratchIndex
}

// Serve answers one client until it disconnects or ctx ends.
func Serve(ctx context.Context, options Options, version string, in io.ReadCloser, out io.WriteCloser) error {
	root, err := os.OpenRoot(options.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	s := &server{Options: options, root: root}
	defer s.index.close()

	mcpServer := mcp.NewServer(&mcp.Implementation{Name: "sandstile", Version: version}, nil)
	addTool(mcpServer, "list", "List the files and folders in a folder of the repository, or all below it.", s.list)
	addTool(mcpServer, "read", "Read a file of the repository, with the numbers of its lines.", s.read)
	addTool(mcpServer, "search", "Find the lines in the repository's files that match a regular expression.", s.search)
	addTool(mcpServer, "diff", "Show the changes that are under review: a list of the files, and then their diff. One NUL makes even a script binary here; read shows such a file all the same.", s.diff)
	mcpServer.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if err == nil && method == "tools/list" && s.ReadyFile != "" {
				err = os.WriteFile(s.ReadyFile, nil, 0o600)
			}
			return result, err
		}
	})
	if err := mcpServer.Run(ctx, &mcp.IOTransport{Reader: in, Writer: out}); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// addTool registers a read-only tool whose answer is paged.
func addTool[In paged](to *mcp.Server, name, description string, handle func(context.Context, In, *page) error) {
	tool := &mcp.Tool{
		Name:        name,
		Description: description,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, OpenWorldHint: new(false)},
	}
	mcp.AddTool(to, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		p := &page{from: in.from(), next: 1}
		if err := handle(ctx, in, p); err != nil && !errors.Is(err, errPageFull) {
			return nil, nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: p.text()}}}, nil, nil
	})
}

// resolvePath turns a path from the agent into one relative to s.root, and refuses .git. It is s.root,
// not this method, that keeps symlinks from leading outside.
func (s *server) resolvePath(requested string) (string, error) {
	name := requested
	if inside, err := filepath.Rel(s.Dir, name); filepath.IsAbs(name) && err == nil {
		name = inside
	}
	name = path.Clean(filepath.ToSlash(name))
	if !filepath.IsLocal(name) || s.leadsIntoGit(name) {
		return "", fmt.Errorf("%q %s; give a path from its top", requested, OutsideMessage)
	}
	return name, nil
}

// leadsIntoGit reports whether a path leads into .git, directly or through symlinks. That matters
// outside a sandbox, where git's configuration may hold a token.
func (s *server) leadsIntoGit(name string) bool {
	if target, err := filepath.EvalSymlinks(filepath.Join(s.Dir, name)); err == nil {
		name = filepath.ToSlash(strings.TrimPrefix(target, s.Dir))
	}
	return slices.ContainsFunc(strings.Split(name, "/"), isGitFolder)
}

func isGitFolder(name string) bool { return strings.EqualFold(name, ".git") }

const (
	// ServerName is the name under which the agents know this MCP server.
	ServerName = "sandstile"
	// NamePrefix is how the name of each of its tools starts in a model request.
	NamePrefix = "mcp__" + ServerName
)

// Allowed returns the tools that the model may be offered in a review, spelled as the filter expects
// them.
func Allowed() []string {
	// Codex offers these with any MCP server, and no setting removes them. They can reach only this
	// server's resources, and it has none.
	allowed := []string{"functions.list_mcp_resources", "functions.list_mcp_resource_templates", "functions.read_mcp_resource"}
	for _, name := range allowed {
		// Some models take no namespace.
		allowed = append(allowed, strings.TrimPrefix(name, "functions."))
	}
	for _, name := range []string{"list", "read", "search", "diff"} {
		// Claude Code uses the first spelling, and Codex the second.
		allowed = append(allowed, NamePrefix+"__"+name, NamePrefix+"."+name)
	}
	return allowed
}
