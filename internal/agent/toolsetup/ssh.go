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

// sshVariable is the lowest in rank of git's ways to name ssh, so GIT_SSH_COMMAND and
// core.sshCommand keep their effect.
const sshVariable = "GIT_SSH"

const sshFile = "sandstile-ssh"

//go:embed ssh.sh
var sshScript string

// ssh has git run ssh with `sandstile connect` as its ProxyCommand.
func (s setup) ssh() error {
	if theirs := os.Getenv(sshVariable); theirs != "" && filepath.Base(theirs) != sshFile || runtime.GOOS == "windows" {
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	script, err := s.put(sshFile, strings.Replace(sshScript, "@PROGRAM@", environment.ShellQuoted(program), 1), 0o700)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(script); err != nil {
		if _, err := exec.LookPath("ssh"); err != nil {
			return nil //nolint:nilerr // with no ssh, nothing is missed
		}
		return errors.New(filepath.Dir(script) + " is on a file system from which no program may run")
	}
	s.e.Env[sshVariable] = script
	return nil
}
