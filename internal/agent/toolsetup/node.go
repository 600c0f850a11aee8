package toolsetup

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const (
	nodeVariable = "NODE_OPTIONS"
	nodeFile     = "sandstile-fetch.cjs"
	nodeTimeout  = 10 * time.Second
)

//go:embed fetch.cjs
var nodeScript string

// earlierNodeOption finds what node added for an earlier session.
var earlierNodeOption = regexp.MustCompile(` ?--require "(\\.|[^"\\])*` + regexp.QuoteMeta(nodeFile) + `"`)

// node has the Node on PATH load a script first, if its fetch cannot use a proxy. A newer
// Node is spared that, because no Node starts where the script cannot be read.
func (s setup) node(ctx context.Context) error {
	inherited, ok := s.e.Env[nodeVariable] // as from `run --env`
	if !ok {
		inherited = os.Getenv(nodeVariable)
	}
	options := earlierNodeOption.ReplaceAllString(inherited, "")
	if fetchIgnoresProxy(nodeVersion(ctx)) {
		script, err := s.put(nodeFile, nodeScript, 0o600)
		if err != nil {
			return err
		}
		options += ` --require "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(script) + `"`
	}
	if options != inherited {
		s.e.Env[nodeVariable] = strings.TrimSpace(options)
	}
	return nil
}

// nodeVersion returns zeros if there is no Node that answers.
func nodeVersion(ctx context.Context) (major, minor int) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", "--version")
	cmd.Dir = string(os.PathSeparator) // a version manager would follow a repository's files
	cmd.Env, cmd.WaitDelay = append(os.Environ(), nodeVariable+"="), time.Second
	out, _ := cmd.Output()
	_, _ = fmt.Sscanf(string(out), "v%d.%d", &major, &minor)
	return major, minor
}

// fetchIgnoresProxy is true from Node 18, which brought fetch, up to 22.21 and 24, which
// brought NODE_USE_ENV_PROXY.
func fetchIgnoresProxy(major, minor int) bool {
	return major >= 18 && major < 24 && (major != 22 || minor < 21)
}
