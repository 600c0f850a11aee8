package toolsetup

import (
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/environment"
)

// sshVariable has the lowest precedence of git's ways to name ssh, so the user's GIT_SSH_COMMAND and
// core.sshCommand still apply.
const sshVariable = "GIT_SSH"

const sshFile = "sandstile-ssh"

//go:embed ssh.sh
var sshScript string

// setUpSSH makes git run ssh with `sandstile connect` as its ProxyCommand.
func (in installer) setUpSSH() error {
	if existing := os.Getenv(sshVariable); existing != "" && filepath.Base(existing) != sshFile || runtime.GOOS == "windows" {
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	script, err := in.writeHelper(sshFile, strings.Replace(sshScript, "@PROGRAM@", environment.ShellQuote(program), 1), 0o700)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(script); err != nil {
		if _, err := exec.LookPath("ssh"); err != nil {
			return nil //nolint:nilerr // Without ssh there is nothing to set up.
		}
		return errors.New(filepath.Dir(script) + " is on a file system from which no program may run")
	}
	in.env.Env[sshVariable] = script
	return nil
}
