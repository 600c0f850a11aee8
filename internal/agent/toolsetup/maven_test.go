package toolsetup

import (
	"bytes"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestMavenProxyIsInsertedFirstAndOtherSettingsAreKept(t *testing.T) {
	const (
		earlier = "<proxy><id>" + mavenProxyID + "http</id>earlier</proxy>"
		proxy   = "<proxy><id>" + mavenProxyID + "http</id></proxy>"
	)
	for existing, want := range map[string]string{
		"":            "<settings><proxies>@</proxies>\n</settings>\n",
		"<settings/>": "<settings><proxies>@</proxies></settings>",
		"<settings xmlns='a'><!-- <proxies> --><proxies />\r\n</settings>":        "<settings xmlns='a'><!-- <proxies> --><proxies >@</proxies>\r\n</settings>",
		"<settings><proxies>\n <proxy><id>mine</id></proxy></proxies></settings>": "<settings><proxies>@\n <proxy><id>mine</id></proxy></proxies></settings>",
	} {
		dir := newHome(t, files{mavenSettingsFile: existing})
		assert.NoError(t, setMavenProxies(dir, earlier))
		assert.NoError(t, setMavenProxies(dir, proxy))
		assert.Files(t, dir, files{mavenSettingsFile: strings.Replace(want, "@", proxy, 1)})
	}
	for _, existing := range []string{"<other/>", "<settings><password>&made-up-secret;</password></settings>", "<settings>"} {
		dir := newHome(t, files{mavenSettingsFile: existing})
		if err := setMavenProxies(dir, proxy); err == nil || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%s: got %v, want an error that quotes nothing", existing, err)
		}
		assert.Files(t, dir, files{mavenSettingsFile: existing})
	}
}

// FuzzMavenSettings checks that adding the proxies is idempotent, whatever the file holds.
func FuzzMavenSettings(f *testing.F) {
	const ours = "<proxy><id>" + mavenProxyID + "http</id></proxy>"
	for _, seed := range []string{"", "<settings/>", "<settings><proxies><proxy><id>a</id></proxy>" + ours + "</proxies></settings>"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, existing []byte) {
		once, err := addMavenProxies(existing, ours)
		if err != nil {
			return
		}
		if twice, err := addMavenProxies(once, ours); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("%q became %q, and then %q, %v", existing, once, twice, err)
		}
	})
}
