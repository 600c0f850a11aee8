package environment

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// javaVariable holds options for every JVM. Each prints it as it starts, so the
// session's password must stay out of it.
const javaVariable = "JAVA_TOOL_OPTIONS"

// javaOptions stand in for the proxy and CA variables, of which Java reads none.
func javaOptions(proxy allowlist.Target, trustStore string) string {
	host, port := proxy.Host.String(), strconv.Itoa(int(proxy.Port))
	return strings.Join([]string{
		"-Dhttp.proxyHost=" + host, "-Dhttp.proxyPort=" + port,
		"-Dhttps.proxyHost=" + host, "-Dhttps.proxyPort=" + port,
		"-Djdk.http.auth.tunneling.disabledSchemes=", // by default Basic, the only one we offer
		"-Djavax.net.ssl.trustStore=" + javaQuoted(trustStore),
		"-Djavax.net.ssl.trustStoreType=PKCS12",
	}, " ")
}

// SetJavaHome makes Java look for the user's files in a folder, unless the options name
// one already. Java takes the home from the password file, not from HOME.
func (e *Environment) SetJavaHome(folder string) {
	if !strings.Contains(e.Env[javaVariable], javaHomeOption("")) {
		e.Env[javaVariable] += " " + javaHomeOption(folder)
	}
}

func javaHomeOption(folder string) string { return "-Duser.home=" + javaQuoted(folder) }

// withoutEarlierJavaHome removes what SetJavaHome added for an earlier session, whose
// bundle shows which home it had.
func withoutEarlierJavaHome(options, bundle string) string {
	folder := filepath.Dir(bundle)
	earlier := javaHomeOption(filepath.Dir(folder))
	return strings.Join(slices.DeleteFunc(javaOption.FindAllString(options, -1), func(option string) bool {
		return filepath.Base(folder) == HomeFolder && option == earlier
	}), " ")
}

// javaQuoted follows the JVM's rules: either kind of quote, and no escapes.
func javaQuoted(value string) string {
	if !strings.ContainsAny(value, ` '"`) {
		return value
	}
	return `"` + strings.ReplaceAll(value, `"`, `"'"'"`) + `"`
}

var javaOption = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)

// javaProxyOption finds those that are about another proxy, and may hold its password.
var javaProxyOption = regexp.MustCompile(`(?i)-D[\w.]*(proxy(User|Pass)|socks|nonProxyHosts)`)

// addJavaOptions returns theirs without the properties that ours replace, then ours.
func addJavaOptions(theirs, ours string) string {
	added := javaOption.FindAllString(ours, -1)
	kept := slices.DeleteFunc(javaOption.FindAllString(theirs, -1), func(option string) bool {
		return javaProxyOption.MatchString(option) || slices.ContainsFunc(added, func(our string) bool { return javaOptionName(our) == javaOptionName(option) })
	})
	return strings.Join(append(kept, added...), " ")
}

func javaOptionName(option string) string {
	name, _, _ := strings.Cut(option, "=")
	return name
}
