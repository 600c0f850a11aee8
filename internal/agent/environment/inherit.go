package environment

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Inherit fits e to a shell that has settings of its own. It keeps those that can
// stand beside ours, and returns a sentence about each that is lost. The proxy and
// CA variables get none: to replace them is what an environment is for.
func (e *Environment) Inherit(getenv func(name string) string) (losses []string) {
	for _, name := range []string{AptVariable, wgetVariable} {
		theirs, ours := getenv(name), e.Env[name]
		if theirs != "" && ours != "" && filepath.Base(theirs) != filepath.Base(ours) {
			losses = append(losses, fmt.Sprintf("%s no longer names %s. To keep using that file, add the lines of %s to it, and set the variable again.", name, theirs, ours))
		}
	}
	if e.Env[AptVariable] == "" && filepath.Base(getenv(AptVariable)) == AptFile {
		e.Unset = append(e.Unset, AptVariable) // an earlier session's
	}
	theirs := withoutEarlierJavaHome(getenv(javaVariable), getenv(bundleVariables[0]))
	if strings.Contains(theirs, "-Djavax.net.ssl.trustStore=") && !strings.Contains(theirs, javaStoreFile) {
		losses = append(losses, javaVariable+" no longer names your trust store. Add its certificates to upstream.ca_file, and they are in Sandstile's.")
	}
	if javaProxyOption.MatchString(theirs) {
		losses = append(losses, javaVariable+" no longer has your proxy's login or exceptions. They belong under upstream in the configuration.")
	}
	e.Env[javaVariable] = addJavaOptions(theirs, e.Env[javaVariable])
	return losses
}

// KeepNoProxy adds e's exceptions to those of a sandbox, which name its neighbours. A
// machine's would name hosts that must not go past the filter, so Inherit drops them.
func (e *Environment) KeepNoProxy(getenv func(name string) string) {
	var items []string
	for item := range strings.FieldsSeq(strings.ReplaceAll(getenv("NO_PROXY")+","+getenv("no_proxy")+","+e.Env["NO_PROXY"], ",", " ")) {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	e.Env["NO_PROXY"] = strings.Join(items, ",")
	e.Env["no_proxy"] = e.Env["NO_PROXY"]
}

// Over returns a process's variables, like those of [os.Environ], with e applied.
func (e *Environment) Over(variables []string) []string {
	variables = slices.DeleteFunc(slices.Clone(variables), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, set := e.Env[name]
		return set || slices.Contains(e.Unset, name)
	})
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		variables = append(variables, name+"="+e.Env[name])
	}
	return variables
}
