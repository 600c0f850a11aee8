package environment

import (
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
