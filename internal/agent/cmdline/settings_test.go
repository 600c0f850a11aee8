package cmdline

import (
	"reflect"
	"strings"
	"testing"
)

func TestParseCodexSettings(t *testing.T) {
	for line, want := range map[string]CodexSettings{
		"hi": {},
		"-c a=1 exec -m x -p mine --config=b=2 -C there hi": {Flags: strings.Fields("-c a=1 -p mine --config=b=2"), Folder: "there"},
		"-Cthere -- -c a=1":                    {Folder: "there"},
		"exec --cd=there --ignore-user-config": {Folder: "there", IgnoresUserConfig: true},
	} {
		if got, ok := ParseCodexSettings(strings.Fields(line)); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %t, want %+v", line, got, ok, want)
		}
	}
	for _, line := range []string{"mcp add a -- b", "-c a=1 login", "exec --help"} {
		if _, ok := ParseCodexSettings(strings.Fields(line)); ok {
			t.Errorf("%s: got a conversation", line)
		}
	}
}
