package toolsetup

import (
	"reflect"
	"strings"
	"testing"
)

func TestParseCodexSettings(t *testing.T) {
	for line, want := range map[string]codexSettings{
		"hi": {},
		"-c a=1 exec -m x -p mine --config=b=2 -C there hi": {flags: strings.Fields("-c a=1 -p mine --config=b=2"), folder: "there"},
		"-Cthere -- -c a=1":                    {folder: "there"},
		"exec --cd=there --ignore-user-config": {folder: "there", ignoresUserConfig: true},
	} {
		if got, ok := parseCodexSettings(strings.Fields(line)); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %t, want %+v", line, got, ok, want)
		}
	}
	for _, line := range []string{"mcp add a -- b", "-c a=1 login", "exec --help"} {
		if _, ok := parseCodexSettings(strings.Fields(line)); ok {
			t.Errorf("%s: got a conversation", line)
		}
	}
}
