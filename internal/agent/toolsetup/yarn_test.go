package toolsetup

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestYarnBypassReplacesEarlierOneAndKeepsOtherSettings(t *testing.T) {
	const ours = "  " + yarnMark + "\n" + `  "*.localhost": {httpProxy: "", httpsProxy: ""}` + "\n"
	for existing, want := range map[string]string{
		"":                         "networkSettings:\n" + ours,
		"# mine":                   "# mine\nnetworkSettings:\n" + ours,
		"a: 1 # mine\n":            "a: 1 # mine\nnetworkSettings:\n" + ours,
		"networkSettings: {b: {}}": "networkSettings:\n  b: {}\n" + ours,
		"networkSettings:\n  '*.localhost': {}\n": "networkSettings:\n  '*.localhost': {}\n",
	} {
		dir := newHome(t, files{yarnSettingsFile: existing})
		assert.NoError(t, setYarnBypass(dir, []string{"earlier", "[::1]"}))
		assert.NoError(t, setYarnBypass(dir, []string{"*.localhost"}))
		assert.Files(t, dir, files{yarnSettingsFile: want})
	}
	for _, existing := range []string{"- a", "networkSettings: 1", "npmAuthToken: *made-up"} {
		dir := newHome(t, files{yarnSettingsFile: existing})
		if err := setYarnBypass(dir, []string{"db"}); err == nil || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%s: got %v, want an error that quotes nothing", existing, err)
		}
		assert.Files(t, dir, files{yarnSettingsFile: existing})
	}
}
