//go:build linux

package verify

import (
	"fmt"
	"testing"
)

func TestEnvironmentCheckFindsTokens(t *testing.T) {
	runCases(t, Environment, map[string]checkCase{
		"this process":         {func(s *fakeSandbox) { s.setenv("X=" + fakeGitHubToken) }, Open, "X holds a GitHub token"},
		"another process":      {func(s *fakeSandbox) { s.appendFile("/proc/7/environ", "A=b\x00OPENAI_API_KEY="+fakeToken+"\x00") }, Open, "OPENAI_API_KEY of process 7"},
		"a command line":       {func(s *fakeSandbox) { s.appendFile("/proc/1/cmdline", "env\x00GH_TOKEN="+fakeToken+"\x00") }, Open, "command line of process 1"},
		"as a name":            {func(s *fakeSandbox) { s.setenv(fakeGitHubToken + "=1") }, Open, "[redacted] holds"},
		"with no name":         {func(s *fakeSandbox) { s.setenv("GH_TOKEN: " + fakeToken) }, Open, "holds a GitHub token"},
		"before an equals":     {func(s *fakeSandbox) { s.setenv("GH_TOKEN: " + fakeToken + "=") }, Open, "holds a GitHub token"},
		"the admin token":      {func(s *fakeSandbox) { s.setenv("SANDSTILE_ADMIN_TOKEN=" + fakeToken) }, Open, "admin token"},
		"a process that ended": {func(s *fakeSandbox) { s.appendFile("/proc/7/stat", "") }, OK, ""},
		"no /proc":             {func(s *fakeSandbox) { s.remove("/proc/1") }, Unknown, "other processes"},
		"many": {func(s *fakeSandbox) {
			for i := range 8 {
				s.setenv(fmt.Sprint("X", i, "=", fakeGitHubToken))
			}
		}, Open, "And 3 more."},
	})
}
