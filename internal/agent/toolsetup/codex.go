package toolsetup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/agent/environment"
)

// Codex gives a stdio MCP server the CA variables, but a proxy variable only if that server's env_vars
// names it. No setting applies to all servers, and which servers there are depends on the command line
// and the repository. So a script stands in for Codex on PATH, and adds the names at each start.

const (
	codexProgram = "codex"
	// wrapperFolder holds only that script.
	wrapperFolder = "sandstile-bin"
	// CodexJob is the subcommand of `sandstile inside` that the script runs.
	CodexJob = "codex"
	// codexListTimeout allows for Codex asking each remote server how to sign in.
	codexListTimeout = 30 * time.Second
)

// setUpCodex puts the script first on PATH, if Codex is installed.
func (in installer) setUpCodex() error {
	if _, err := FindCodex(); err != nil || runtime.GOOS == "windows" {
		return nil //nolint:nilerr // Without Codex there is nothing to set up.
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	text := fmt.Sprintf("#!/bin/sh\n# This starts Codex so that its MCP servers get the proxy variables.\nexec %s inside %s -- \"$@\"\n", environment.ShellQuote(program), CodexJob)
	script, err := in.writeHelper(wrapperFolder+"/"+codexProgram, text, 0o700)
	if err != nil {
		return err
	}
	folder := filepath.Dir(script)
	if _, err := exec.LookPath(script); err != nil || len(filepath.SplitList(folder)) > 1 {
		return errors.New("no program can run from " + folder + " through PATH")
	}
	in.env.Env["PATH"] = strings.Join(append([]string{folder}, pathWithoutWrappers()...), string(filepath.ListSeparator))
	return nil
}

// pathWithoutWrappers returns the folders on PATH, except those that setUpCodex has added.
func pathWithoutWrappers() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool { return filepath.Base(folder) == wrapperFolder })
}

// Wrapper returns the script that [Apply] has put on env's PATH in place of a command, if there is one.
func Wrapper(env *environment.Environment, command string) (script string, ok bool) {
	folder, _, _ := strings.Cut(env.Env["PATH"], string(filepath.ListSeparator))
	return filepath.Join(folder, command), command == codexProgram && filepath.Base(folder) == wrapperFolder
}

// FindCodex returns the path of the real Codex.
func FindCodex() (string, error) {
	for _, folder := range pathWithoutWrappers() {
		if program, err := exec.LookPath(filepath.Join(folder, codexProgram)); err == nil && filepath.IsAbs(program) {
			return program, nil
		}
	}
	return "", errors.New("codex is not on PATH")
}

// PassProxyToMCPServers returns Codex's arguments with flags that give each stdio MCP server the proxy
// and CA variables. It passes on no stand-in. If it fails, it returns args as they are.
func PassProxyToMCPServers(ctx context.Context, codex string, args []string) ([]string, error) {
	settings, startsConversation := parseCodexSettings(args)
	if !startsConversation {
		return args, nil
	}
	servers, err := listMCPServers(ctx, codex, settings)
	if err != nil {
		return args, err
	}
	var added []string
	for _, server := range servers {
		if server.Enabled && server.Transport.Type == "stdio" {
			added = append(added, "-c", server.envVarsSetting())
		}
	}
	if len(added) == 0 {
		return args, nil
	}
	// Codex would not start if a flag named a server that is in none of its settings, like a plugin's.
	settings.flags = append(settings.flags, added...)
	if _, err := listMCPServers(ctx, codex, settings); err != nil {
		return args, err
	}
	return cmdline.AppendFlags(args, added), nil
}

// codexSettings holds what a command line of Codex says about the settings that Codex will load.
type codexSettings struct {
	flags             []string // They add or select settings, and every subcommand accepts them.
	folder            string   // where Codex will work, or "" for the current folder
	ignoresUserConfig bool
}

// parseCodexSettings reads Codex's arguments. It reports false if they start no conversation.
func parseCodexSettings(args []string) (codexSettings, bool) {
	codex, _ := agent.Builtin().Find(codexProgram) // It is built in.
	g := codex.Grammar
	settings := codexSettings{
		flags:             g.Find(args, "--config", "--profile", "--enable", "--disable"),
		folder:            g.Value(args, "--cd"),
		ignoresUserConfig: g.Find(args, "--ignore-user-config") != nil,
	}
	return settings, !g.HasOtherCommand(args) && g.Find(args, "--help", "--version") == nil
}

// An mcpServer is an item of `codex mcp list --json`.
type mcpServer struct {
	Name      string `json:"name"`
	Enabled   bool   `json:"enabled"`
	Transport struct {
		Type    string            `json:"type"`
		EnvVars []json.RawMessage `json:"env_vars"` // Each is a name, or an object of strings.
	} `json:"transport"`
}

// envVarsSetting returns the server's env_vars as TOML, with Sandstile's variables after its own.
func (s mcpServer) envVarsSetting() string {
	var items []string
	for _, own := range s.Transport.EnvVars {
		item := string(own) // A JSON string is a valid TOML string.
		var object map[string]json.RawMessage
		if json.Unmarshal(own, &object) == nil {
			var fields []string
			for key, value := range object {
				fields = append(fields, key+"="+string(value))
			}
			item = "{" + strings.Join(fields, ",") + "}"
		}
		items = append(items, item)
	}
	for _, name := range append(environment.NetworkVariables(), nodeVariable, sshVariable) {
		items = append(items, `"`+name+`"`)
	}
	return fmt.Sprintf("mcp_servers.%s.env_vars=[%s]", s.Name, strings.Join(items, ","))
}

// listMCPServers asks Codex, because only it knows which of its settings apply.
func listMCPServers(ctx context.Context, codex string, settings codexSettings) (servers []mcpServer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, codexListTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, codex, slices.Concat(settings.flags, []string{"mcp", "list", "--json"})...)
	cmd.Dir, cmd.WaitDelay = settings.folder, time.Second
	if settings.ignoresUserConfig { // `codex mcp` lacks that flag.
		empty, err := os.MkdirTemp("", "sandstile-codex-")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(empty) }()
		cmd.Env = append(cmd.Environ(), "CODEX_HOME="+empty)
	}
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &servers)
	}
	if err != nil {
		return nil, fmt.Errorf("`codex mcp list` failed: %w", err)
	}
	return servers, nil
}
