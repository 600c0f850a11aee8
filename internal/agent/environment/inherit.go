package environment

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Inherit adapts e to a shell that has settings of its own. It keeps the settings that are compatible
// with Sandstile's, and returns a warning for each one that is lost. It does not warn about the proxy
// and CA variables, because replacing those is the purpose of an environment.
func (e *Environment) Inherit(getenv func(name string) string) (warnings []string) {
	for _, name := range []string{AptVariable, wgetVariable} {
		inherited, ours := getenv(name), e.Env[name]
		if inherited != "" && ours != "" && filepath.Base(inherited) != filepath.Base(ours) {
			warnings = append(warnings, fmt.Sprintf("%s no longer names %s. To keep using that file, add the lines of %s to it, and set the variable again.", name, inherited, ours))
		}
	}
	if e.Env[AptVariable] == "" && filepath.Base(getenv(AptVariable)) == AptFile {
		// The variable was set for a previous session.
		e.Unset = append(e.Unset, AptVariable)
	}
	inherited := removePreviousJavaHome(removePreviousJavaBypass(getenv(javaVariable)), getenv(bundleVariables[0]))
	if strings.Contains(inherited, "-Djavax.net.ssl.trustStore=") && !strings.Contains(inherited, javaStoreFile) {
		warnings = append(warnings, javaVariable+" no longer names your trust store. Add its certificates to upstream.ca_file, and they are in Sandstile's.")
	}
	if javaProxyOption.MatchString(inherited) {
		warnings = append(warnings, javaVariable+" no longer has your proxy's login or exceptions. They belong under upstream in the configuration.")
	}
	e.Env[javaVariable] = mergeJavaOptions(inherited, e.Env[javaVariable])
	return warnings
}

// ApplyTo returns a list of variables, in the form of [os.Environ], with e's variables set and unset.
func (e *Environment) ApplyTo(variables []string) []string {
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
