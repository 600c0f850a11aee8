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

// previousNodeOption matches the option that setUpNode added for a previous session.
var previousNodeOption = regexp.MustCompile(` ?--require "(\\.|[^"\\])*` + regexp.QuoteMeta(nodeFile) + `"`)

// setUpNode makes the Node on PATH preload a script, if its fetch cannot use a proxy. Newer versions
// do not get the script, because Node fails to start wherever the script is unreadable.
func (in installer) setUpNode(ctx context.Context) error {
	// `sandstile run --env` may have set the variable.
	inherited, ok := in.env.Env[nodeVariable]
	if !ok {
		inherited = os.Getenv(nodeVariable)
	}
	options := previousNodeOption.ReplaceAllString(inherited, "")
	if fetchIgnoresProxy(nodeVersion(ctx)) {
		script, err := in.writeHelper(nodeFile, nodeScript, 0o600)
		if err != nil {
			return err
		}
		options += ` --require "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(script) + `"`
	}
	if options != inherited {
		in.env.Env[nodeVariable] = strings.TrimSpace(options)
	}
	return nil
}

// nodeVersion returns the version of the Node on PATH, or zeros if there is none that answers.
func nodeVersion(ctx context.Context) (major, minor int) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", "--version")
	// In a repository, a version manager would obey the repository's files.
	cmd.Dir = string(os.PathSeparator)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), nodeVariable+"="), time.Second
	out, _ := cmd.Output()
	_, _ = fmt.Sscanf(string(out), "v%d.%d", &major, &minor)
	return major, minor
}

// fetchIgnoresProxy reports whether a version has fetch, which came in Node 18, but lacks
// NODE_USE_ENV_PROXY, which came in 22.21 and 24.
func fetchIgnoresProxy(major, minor int) bool {
	return major >= 18 && major < 24 && (major != 22 || minor < 21)
}
