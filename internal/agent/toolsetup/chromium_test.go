package toolsetup

import (
	"bytes"
	"database/sql"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const certificates = ".pki/nssdb/cert9.db"

// The end-to-end tests show that NSS and Chromium accept these files.
func TestNewCAReplacesOldOneInChromiumDatabase(t *testing.T) {
	dir, earlier, later := t.TempDir(), testnet.NewCA(t).PEM(), testnet.NewCA(t).PEM()
	assert.NoError(t, trustInChromium(t.Context(), dir, string(earlier)))
	// Chromium sets an empty password when it first starts.
	keys := assert.Must(sql.Open("sqlite", filepath.Join(dir, ".pki/nssdb/key4.db")))(t)
	assert.Must(keys.ExecContext(t.Context(), "INSERT INTO metaData (id, item1) VALUES ('password', x'0102')"))(t)
	assert.NoError(t, keys.Close())
	assert.NoError(t, trustInChromium(t.Context(), dir, string(later)))
	once := assert.ReadFiles(t, dir)
	assert.NoError(t, trustInChromium(t.Context(), dir, string(later)))
	assert.Files(t, dir, once)

	db := assert.Must(sql.Open("sqlite", filepath.Join(dir, certificates)))(t)
	defer db.Close()
	var count int
	var der []byte
	assert.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(a11), max(a11) FROM nssPublic").Scan(&count, &der))
	if want, _ := pem.Decode(later); count != 1 || !bytes.Equal(der, want.Bytes) {
		t.Errorf("the database has %d certificates, want the later CA alone", count)
	}
}

func TestDamagedChromiumDatabaseIsLeftUnchanged(t *testing.T) {
	dir, ca := t.TempDir(), string(testnet.NewCA(t).PEM())
	assert.NoError(t, trustInChromium(t.Context(), dir, string(testnet.NewCA(t).PEM())))
	intact := assert.ReadFiles(t, dir)[certificates]
	db := assert.Must(sql.Open("sqlite", filepath.Join(dir, certificates)))(t)
	assert.Must(db.ExecContext(t.Context(), "CREATE TRIGGER theirs AFTER INSERT ON nssPublic BEGIN SELECT 1; END"))(t)
	assert.NoError(t, db.Close())

	for problem, initial := range map[string]files{
		"a trigger":      assert.ReadFiles(t, dir),
		"not a database": {certificates: strings.Repeat("text ", 100)},
		"cert9.db: ":     {certificates: intact[:len(intact)/2]},
		"not finished":   {certificates: intact, certificates + "-journal": "a change"},
	} {
		dir := newHome(t, initial)
		if err := trustInChromium(t.Context(), dir, ca); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q in it", err, problem)
		}
		assert.Files(t, dir, initial)
	}
}
