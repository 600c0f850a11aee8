package home

import (
	"bytes"
	"testing"
)

// FuzzMergeSettings checks that merging is idempotent, whatever a sandbox wrote into the file.
func FuzzMergeSettings(f *testing.F) {
	ours := map[string]string{".json": `{"a":true,"b":{"c":["d"]}}`, ".toml": "a = false\n\n[b]\nc = false\n"}
	for _, seed := range []string{`{"b":{"c":["e"],"f":1e999},"a":null}`, `[]`, "// why\n{}", "x = '''\n[b]\n'''\n[b] # why\nd = 1", "b.d = 1\n", "b = {d = 1}\r\n", "[[b]]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, existing []byte) {
		for name, merge := range settingsFormats {
			once, err := merge(existing, []byte(ours[name]))
			if err != nil {
				continue
			}
			if twice, err := merge(once, []byte(ours[name])); err != nil || !bytes.Equal(once, twice) {
				t.Errorf("%s: %q became %q, and then %q, %v", name, existing, once, twice, err)
			}
		}
	})
}
