package home_test

import (
	"bytes"
	"database/sql"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	mavenSettings    = ".m2/settings.xml"
	gradleProperties = ".gradle/gradle.properties"
	certificates     = ".pki/nssdb/cert9.db"
)

func TestOurProxyComesFirstInMavensSettingsAndTheRestStays(t *testing.T) {
	const (
		earlier = "<proxy><id>" + home.MavenProxyID + "http</id>earlier</proxy>"
		proxy   = "<proxy><id>" + home.MavenProxyID + "http</id></proxy>"
	)
	for theirs, want := range map[string]string{
		"":            "<settings><proxies>@</proxies>\n</settings>\n",
		"<settings/>": "<settings><proxies>@</proxies></settings>",
		"<settings xmlns='a'><!-- <proxies> --><proxies />\r\n</settings>":        "<settings xmlns='a'><!-- <proxies> --><proxies >@</proxies>\r\n</settings>",
		"<settings><proxies>\n <proxy><id>mine</id></proxy></proxies></settings>": "<settings><proxies>@\n <proxy><id>mine</id></proxy></proxies></settings>",
	} {
		dir := folderWith(t, files{mavenSettings: theirs})
		testnet.Check(t, home.SetMavenProxies(dir, earlier))
		testnet.Check(t, home.SetMavenProxies(dir, proxy))
		wantContent(t, dir, files{mavenSettings: strings.Replace(want, "@", proxy, 1)})
	}
	for _, theirs := range []string{"<other/>", "<settings><password>&made-up-secret;</password></settings>", "<settings>"} {
		dir := folderWith(t, files{mavenSettings: theirs})
		if err := home.SetMavenProxies(dir, proxy); err == nil || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%s: got %v, want an error that quotes nothing", theirs, err)
		}
		wantContent(t, dir, files{mavenSettings: theirs})
	}
}

func TestAnEarlierSessionsLoginLeavesGradlesProperties(t *testing.T) {
	dir := folderWith(t, files{gradleProperties: "before=1"})
	testnet.Check(t, home.SetGradleProperties(dir, "systemProp.http.proxyPassword=earlier\n"))
	dir = folderWith(t, files{gradleProperties: contentOf(t, dir)[gradleProperties] + "after=2"})
	testnet.Check(t, home.SetGradleProperties(dir, "systemProp.http.proxyPassword=later\n"))
	if got := contentOf(t, dir)[gradleProperties]; strings.Contains(got, "earlier") || strings.Index(got, "after") > strings.Index(got, "later") {
		t.Errorf("want only the later password, and at the end:\n%s", got)
	}
	testnet.Check(t, home.SetGradleProperties(dir, ""))
	wantContent(t, dir, files{gradleProperties: "before=1\n\nafter=2"})
}

// The end-to-end tests show that NSS and Chromium take these files.
func TestANewCATakesTheOldOnesPlaceInTheBrowsersDatabase(t *testing.T) {
	dir, earlier, later := t.TempDir(), testnet.NewCA(t).PEM(), testnet.NewCA(t).PEM()
	testnet.Check(t, home.TrustInBrowser(t.Context(), dir, string(earlier)))
	keys := testnet.Must(sql.Open("sqlite", filepath.Join(dir, ".pki/nssdb/key4.db")))(t)
	testnet.Must(keys.ExecContext(t.Context(), "INSERT INTO metaData (id, item1) VALUES ('password', x'0102')"))(t) // as Chromium does at its first start
	testnet.Check(t, keys.Close())
	testnet.Check(t, home.TrustInBrowser(t.Context(), dir, string(later)))
	once := contentOf(t, dir)
	testnet.Check(t, home.TrustInBrowser(t.Context(), dir, string(later)))
	wantContent(t, dir, once)

	db := testnet.Must(sql.Open("sqlite", filepath.Join(dir, certificates)))(t)
	defer db.Close()
	var count int
	var der []byte
	testnet.Check(t, db.QueryRowContext(t.Context(), "SELECT count(a11), max(a11) FROM nssPublic").Scan(&count, &der))
	if want, _ := pem.Decode(later); count != 1 || !bytes.Equal(der, want.Bytes) {
		t.Errorf("the database has %d certificates, want the later CA alone", count)
	}
}

func TestABrowsersDatabaseThatNSSDidNotLeaveSoStaysAsItIs(t *testing.T) {
	dir, ca := t.TempDir(), string(testnet.NewCA(t).PEM())
	testnet.Check(t, home.TrustInBrowser(t.Context(), dir, string(testnet.NewCA(t).PEM())))
	sound := contentOf(t, dir)[certificates]
	db := testnet.Must(sql.Open("sqlite", filepath.Join(dir, certificates)))(t)
	testnet.Must(db.ExecContext(t.Context(), "CREATE TRIGGER theirs AFTER INSERT ON nssPublic BEGIN SELECT 1; END"))(t)
	testnet.Check(t, db.Close())

	for problem, has := range map[string]files{
		"a trigger":      contentOf(t, dir),
		"not a database": {certificates: strings.Repeat("text ", 100)},
		"cert9.db: ":     {certificates: sound[:len(sound)/2]},
		"not finished":   {certificates: sound, certificates + "-journal": "a change"},
	} {
		dir := folderWith(t, has)
		if err := home.TrustInBrowser(t.Context(), dir, ca); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q in it", err, problem)
		}
		wantContent(t, dir, has)
	}
}
