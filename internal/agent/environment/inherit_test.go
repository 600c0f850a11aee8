package environment

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestInheritKeepsOrReportsShellSettings(t *testing.T) {
	ours := javaOptions(assert.Must(allowlist.ParseTarget("proxy:3128", 0))(t), "/new/"+javaStoreFile)
	previous := javaOptions(assert.Must(allowlist.ParseTarget("[::1]:1", 0))(t), `/it's "an old"/`+javaStoreFile)
	for _, c := range []struct{ variable, inherited, keptOptions, warning string }{
		{javaVariable, "", "", ""},
		{javaVariable, ` -Xmx1g  -Dname="a  b" `, `-Xmx1g -Dname="a  b" `, ""},
		{javaVariable, "-Xmx1g " + previous + " -ea", "-Xmx1g -ea ", ""},
		{javaVariable, "-Djavax.net.ssl.trustStore=/mine.jks -ea", "-ea ", "your trust store"},
		{javaVariable, "-Dhttps.proxyPassword=made-up -DsocksProxyHost=corp -ea", "-ea ", "your proxy's login"},
		{javaVariable, "-Dhttp.nonProxyHosts=" + ownPatterns + "|db -ea", "-ea ", ""},
		{javaVariable, "-Dhttp.nonProxyHosts=*.corp.example -ea", "-ea ", "login or exceptions"},
		{wgetVariable, "/old/" + wgetFile, "", ""},
		{wgetVariable, "/mine", "", "SYSTEM_WGETRC no longer names /mine"},
		{AptVariable, "/mine", "", "APT_CONFIG no longer names /mine"},
	} {
		e := Environment{Env: map[string]string{javaVariable: ours, wgetVariable: "/new/" + wgetFile, AptVariable: "/new/" + AptFile}}
		shell := map[string]string{c.variable: c.inherited}
		warnings := strings.Join(e.Inherit(func(name string) string { return shell[name] }), "\n")
		if !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s=%s: got warnings %q, want %q", c.variable, c.inherited, warnings, c.warning)
		}
		if got, want := e.Env[javaVariable], c.keptOptions+ours; got != want {
			t.Errorf("%s=%s: got options %q, want %q", c.variable, c.inherited, got, want)
		}
	}
}

func TestInheritUnsetsOnlySandstileAptConfig(t *testing.T) {
	for inherited, want := range map[string]bool{"/old/" + AptFile: true, "/mine": false} {
		e := Environment{Env: map[string]string{}}
		e.Inherit(func(name string) string { return map[string]string{AptVariable: inherited}[name] })
		if got := slices.Contains(e.Unset, AptVariable); got != want {
			t.Errorf("%s: got unset %t, want %t", inherited, got, want)
		}
	}
}
