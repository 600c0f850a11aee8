package home

import (
	"bytes"
	"testing"
)

// A sandbox writes these files. Adding ours to them must give a file that needs no more.
func FuzzSettings(f *testing.F) {
	ours := map[string]string{".claude.json": `{"a":true,"b":{"c":["d"]}}`, ".codex/config.toml": "a = false\n\n[b]\nc = false\n"}
	for _, seed := range []string{`{"b":{"c":["e"],"f":1e999},"a":null}`, `[]`, "x = '''\n[b]\n'''\n[b] # why\nd = 1", "b.d = 1\n", "b = {d = 1}\r\n", "[[b]]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, theirs []byte) {
		for name, add := range settingsFiles {
			once, err := add(theirs, []byte(ours[name]))
			if err != nil {
				continue
			}
			if twice, err := add(once, []byte(ours[name])); err != nil || !bytes.Equal(once, twice) {
				t.Errorf("%s: %q became %q, and then %q, %v", name, theirs, once, twice, err)
			}
		}
	})
}

func FuzzMavenSettings(f *testing.F) {
	const ours = "<proxy><id>" + MavenProxyID + "http</id></proxy>"
	for _, seed := range []string{"", "<settings/>", "<settings><proxies><proxy><id>a</id></proxy>" + ours + "</proxies></settings>"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, theirs []byte) {
		once, err := addMavenProxies(theirs, ours)
		if err != nil {
			return
		}
		if twice, err := addMavenProxies(once, ours); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("%q became %q, and then %q, %v", theirs, once, twice, err)
		}
	})
}
