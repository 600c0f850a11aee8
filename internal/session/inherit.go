package session

import (
	"fmt"
	"path/filepath"
	"strings"
)

// Inherit fits e to a shell that has settings of its own. It keeps those that can
// stand beside ours, and returns a sentence about each that is lost. The proxy and
// CA variables get none: to replace them is what an environment is for.
func (e *Environment) Inherit(getenv func(name string) string) (losses []string) {
	for _, name := range []string{aptVariable, wgetVariable} {
		theirs, ours := getenv(name), e.Env[name]
		if theirs != "" && ours != "" && filepath.Base(theirs) != filepath.Base(ours) {
			losses = append(losses, fmt.Sprintf("%s no longer names %s. To keep using that file, add the lines of %s to it, and set the variable again.", name, theirs, ours))
		}
	}
	if e.Env[aptVariable] == "" && filepath.Base(getenv(aptVariable)) == aptFile {
		e.Unset = union(e.Unset, aptVariable) // an earlier session's
	}
	theirs := getenv(javaVariable)
	if strings.Contains(theirs, "-Djavax.net.ssl.trustStore=") && !strings.Contains(theirs, javaStoreFile) {
		losses = append(losses, javaVariable+" no longer names your trust store. Add its certificates to upstream.ca_file, and they are in Sandstile's.")
	}
	if javaProxyOption.MatchString(theirs) {
		losses = append(losses, javaVariable+" no longer has your proxy's login or exceptions. They belong under upstream in the configuration.")
	}
	e.Env[javaVariable] = addJavaOptions(theirs, e.Env[javaVariable])
	return losses
}
