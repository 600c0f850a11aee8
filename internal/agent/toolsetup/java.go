package toolsetup

import (
	"fmt"
	"html"
	"net/url"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
)

var schemes = []string{"http", "https"}

// mavenProxies has an entry for each scheme, since Maven prefers one that names the scheme.
func mavenProxies(proxy *url.URL, noProxy string) string {
	var text strings.Builder
	add := func(name, value string) { fmt.Fprintf(&text, "<%s>%s</%[1]s>", name, html.EscapeString(value)) }
	for _, scheme := range schemes {
		text.WriteString("<proxy>")
		add("id", home.MavenProxyID+scheme)
		add("protocol", scheme)
		add("host", proxy.Hostname())
		add("port", proxy.Port())
		if password, ok := proxy.User.Password(); ok {
			add("username", proxy.User.Username())
			add("password", password)
		}
		add("nonProxyHosts", strings.NewReplacer(",.", "|*.", ",", "|").Replace("," + noProxy)[1:])
		text.WriteString("</proxy>")
	}
	return text.String()
}

// gradleProperties has only the login. Gradle takes the address from the JVM's options.
func gradleProperties(proxy *url.URL) string {
	if !environment.IsProxyURL(proxy.String()) { // which has a login, and none that needs escapes
		return ""
	}
	var text strings.Builder
	password, _ := proxy.User.Password()
	for _, scheme := range schemes {
		fmt.Fprintf(&text, "systemProp.%s.proxyUser=%s\nsystemProp.%[1]s.proxyPassword=%[3]s\n", scheme, proxy.User.Username(), password)
	}
	return text.String()
}
