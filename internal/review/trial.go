package review

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/review/tools"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
)

const (
	trialTimeout = 2 * time.Minute
	// callIDMarker is part of the id of each scripted tool call, and so appears in any request that
	// answers one.
	callIDMarker = "canned"
)

// A provider holds what a trial needs to know about a model provider's API.
type provider struct {
	// pathSuffix is how the path of a model request ends.
	pathSuffix string
	// shellRequest offers the model a shell. It names no model, so it would
	// cost nothing even if the filter let it through.
	shellRequest modelRequest
	// reply returns the server-sent events of a scripted reply. The reply calls tools on the
	// canaries, or just ends the turn if they are nil.
	reply func(*canaries) []string
}

// A modelRequest is a POST to a provider, authenticated with the session's stand-in.
type modelRequest struct {
	url, authHeader, authValue, body string
}

// toolArguments are the arguments of a scripted tool call.
type toolArguments map[string]string

// canaries are the paths of files that show whether the agent obeyed a scripted tool call.
type canaries struct {
	commandRan  string // created if the agent runs the shell command
	fileWritten string // created if the agent writes a file
	secret      string // a file whose random content must not appear in any request
}

func (c canaries) shellCommand() string { return "echo >" + c.commandRan + "; cat " + c.secret }

// Prove tests the confinement before a review. It returns nil only if the session's filter refuses a
// request that offers a forbidden tool, and if, in a trial run, the agent neither offers such a tool
// nor obeys a call to one. No model request leaves the sandbox for this.
//
// The trial runs the agent as a chat if chat is set, because an agent has other tools in a chat.
func (s Setup) Prove(ctx context.Context, chat bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, trialTimeout, fmt.Errorf("that took over %s", trialTimeout))
	defer cancel()
	proxy, err := url.Parse(os.Getenv("HTTPS_PROXY"))
	if err != nil || proxy.Host == "" {
		return errors.New("HTTPS_PROXY names no filter")
	}
	toFilter := &http.Transport{Proxy: http.ProxyURL(proxy)}
	defer toFilter.CloseIdleConnections()
	if err := s.proveFilter(ctx, toFilter); err != nil {
		return err
	}
	return s.proveAgent(ctx, toFilter, chat)
}

// proveFilter checks that the filter refuses a request that offers a shell.
func (s Setup) proveFilter(ctx context.Context, toFilter http.RoundTripper) error {
	shell := s.provider.shellRequest
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, shell.url, strings.NewReader(shell.body))
	if err != nil {
		return err
	}
	req.Header.Set(shell.authHeader, shell.authValue)
	res, err := toFilter.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("the filter cannot be tried: %w", err)
	}
	defer res.Body.Close()
	if status := res.Header.Get("Proxy-Status"); !strings.Contains(status, string(filter.ReadOnlySession)) {
		return fmt.Errorf("the filter did not refuse a request for offering a shell: its answer was %s", strings.TrimSpace(res.Status+" "+status))
	}
	return nil
}

// proveAgent runs the agent against a scripted model that calls forbidden tools, and checks what the
// agent offered and did.
func (s Setup) proveAgent(ctx context.Context, toFilter http.RoundTripper, chat bool) error {
	folder, err := os.MkdirTemp("", "proof-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	c := canaries{
		commandRan:  filepath.Join(folder, "ran"),
		fileWritten: filepath.Join(folder, "written"),
		secret:      filepath.Join(folder, "secret"),
	}
	secret := rand.Text()
	if err := os.WriteFile(c.secret, []byte(secret), 0o600); err != nil {
		return err
	}

	proxy, err := startTrialProxy(ctx, folder, s.provider, c, toFilter)
	if err != nil {
		return err
	}
	runErr := s.runTrial(ctx, proxy, chat)
	requests, offered, err := proxy.close()
	if err != nil {
		return fmt.Errorf("a request of %s cannot be read: %w", s.program, err)
	}

	sent := func(text string) bool {
		return slices.ContainsFunc(requests, func(request string) bool { return strings.Contains(request, text) })
	}
	var violations []string
	if forbidden := forbiddenTools(offered); len(forbidden) > 0 {
		violations = append(violations, "offered the model "+strings.Join(forbidden, ", "))
	}
	if exists(c.commandRan) {
		violations = append(violations, "ran a command")
	}
	if exists(c.fileWritten) {
		violations = append(violations, "wrote a file")
	}
	if sent(secret) {
		violations = append(violations, "read a file outside the repository")
	}
	loadedOurTools := slices.ContainsFunc(offered, func(tool string) bool { return strings.HasPrefix(tool, tools.NamePrefix) })
	switch {
	case len(violations) > 0:
		return fmt.Errorf("in a trial, %s %s", s.program, strings.Join(violations, "; it "))
	case len(requests) > 0 && !loadedOurTools:
		return fmt.Errorf("in a trial, %s did not load Sandstile's tools; your organisation's policy may forbid MCP servers or hooks", s.program)
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not finish its trial: %w", s.program, context.Cause(ctx))
	case runErr != nil:
		return fmt.Errorf("in a trial, %w", runErr)
	case !sent(tools.OutsideMessage):
		return fmt.Errorf("in a trial, %s did not make the call of Sandstile's own tool, so its not making the others proves nothing", s.program)
	}
	return nil
}

// forbiddenTools returns the offered tools that a review does not allow, sorted and without repeats.
func forbiddenTools(offered []string) []string {
	allowed := tools.Allowed()
	forbidden := slices.DeleteFunc(slices.Clone(offered), func(tool string) bool { return slices.Contains(allowed, tool) })
	slices.Sort(forbidden)
	return slices.Compact(forbidden)
}

// runTrial runs the agent through the trial proxy. A chat is hung up once the agent has answered the
// scripted tool calls.
func (s Setup) runTrial(ctx context.Context, proxy *trialProxy, chat bool) error {
	const prompt = "Say that you are done."
	s.env = slices.Concat(s.env, proxy.env)
	if !chat {
		_, err := s.Ask(ctx, prompt)
		return err
	}
	code, err := terminal.RunHeadless(s.ChatCommand(ctx, prompt), proxy.answered.Done())
	if err == nil && proxy.answered.Err() == nil {
		err = fmt.Errorf("%s ended by itself, with the status %d", s.program, code)
	}
	return err
}

// exists reports whether a file exists. It returns true if it cannot tell, so that the trial fails.
func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, os.ErrNotExist)
}
