package environment

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// javaVariable holds options for every JVM. A JVM prints it at startup, so it must not contain the
// session's password.
const javaVariable = "JAVA_TOOL_OPTIONS"

// javaOptions returns the JVM options for the proxy and the CA, because Java reads none of the usual
// variables.
func javaOptions(proxy allowlist.Target, trustStore string) string {
	host, port := proxy.Host.String(), strconv.Itoa(int(proxy.Port))
	return strings.Join([]string{
		"-Dhttp.proxyHost=" + host, "-Dhttp.proxyPort=" + port,
		"-Dhttps.proxyHost=" + host, "-Dhttps.proxyPort=" + port,
		// Java disables Basic authentication for tunnels by default, and the proxy offers no other
		// scheme.
		"-Djdk.http.auth.tunneling.disabledSchemes=",
		"-Djavax.net.ssl.trustStore=" + javaQuote(trustStore),
		"-Djavax.net.ssl.trustStoreType=PKCS12",
	}, " ")
}

// javaBypassOption applies to HTTPS too, and Gradle follows it.
const javaBypassOption = "-Dhttp.nonProxyHosts="

// setJavaBypass brings the JVM's options into line with NO_PROXY.
func (e *Environment) setJavaBypass() {
	e.Env[javaVariable] = mergeJavaOptions(e.Env[javaVariable], javaBypassOption+strings.Join(e.BypassPatterns(), "|"))
}

// removePreviousJavaBypass removes the option that setJavaBypass added for a previous session, which
// starts with the same hosts in every session.
func removePreviousJavaBypass(options string) string {
	previous := javaBypassOption + strings.Join(bypassPatterns(ownHosts), "|")
	return strings.Join(slices.DeleteFunc(javaOption.FindAllString(options, -1), func(option string) bool { return strings.HasPrefix(option, previous) }), " ")
}

// SetJavaHome makes Java look for the user's files in folder, unless the options already set
// user.home. This is needed because Java takes the home from the password file, not from HOME.
func (e *Environment) SetJavaHome(folder string) {
	if !strings.Contains(e.Env[javaVariable], javaHomeOption("")) {
		e.Env[javaVariable] += " " + javaHomeOption(folder)
	}
}

func javaHomeOption(folder string) string { return "-Duser.home=" + javaQuote(folder) }

// removePreviousJavaHome removes the option that SetJavaHome added for a previous session. That
// session's home is derived from the path of its bundle.
func removePreviousJavaHome(options, bundle string) string {
	folder := filepath.Dir(bundle)
	previous := javaHomeOption(filepath.Dir(folder))
	remaining := slices.DeleteFunc(javaOption.FindAllString(options, -1), func(option string) bool {
		return filepath.Base(folder) == TrustFolder && option == previous
	})
	return strings.Join(remaining, " ")
}

// javaQuote quotes a value by the JVM's rules, which allow both kinds of quote but have no escapes.
func javaQuote(value string) string {
	if !strings.ContainsAny(value, ` '"`) {
		return value
	}
	return `"` + strings.ReplaceAll(value, `"`, `"'"'"`) + `"`
}

// javaOption matches one option, including any quoted parts.
var javaOption = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)

// javaProxyOption matches options that configure another proxy, and may contain its password.
var javaProxyOption = regexp.MustCompile(`(?i)-D[\w.]*(proxy(User|Pass)|socks|nonProxyHosts)`)

// mergeJavaOptions appends ours to the inherited options. It drops the inherited options that ours
// replace, and those for another proxy.
func mergeJavaOptions(inherited, ours string) string {
	added := javaOption.FindAllString(ours, -1)
	remaining := slices.DeleteFunc(javaOption.FindAllString(inherited, -1), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		sameName := func(other string) bool { return strings.HasPrefix(other+"=", name+"=") }
		return javaProxyOption.MatchString(option) || slices.ContainsFunc(added, sameName)
	})
	return strings.Join(append(remaining, added...), " ")
}
