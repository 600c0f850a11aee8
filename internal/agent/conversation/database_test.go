package conversation

import (
	"archive/tar"
	"bytes"
	"database/sql"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/tarstream"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var testDatabase = Database{Path: "a?#%.db", Scrub: []string{"DELETE FROM of_another_version", "DELETE FROM credential"}}

// packedDatabase returns what packDatabase saves of testDatabase in home, or nil.
func packedDatabase(t *testing.T, home string) ([]byte, error) {
	t.Helper()
	root := assert.Must(os.OpenRoot(home))(t)
	defer root.Close()
	var archive bytes.Buffer
	if found, err := packDatabase(tarstream.NewWriter(&archive), root, testDatabase); !found {
		return nil, err
	}
	reader := tar.NewReader(&archive)
	assert.Equal(t, assert.Must(reader.Next())(t).Name, testDatabase.Path)
	return io.ReadAll(reader)
}

func TestADatabaseIsSavedWithItsCommittedRowsAndWithoutTheScrubbedOnes(t *testing.T) {
	home := t.TempDir()
	db := assert.Must(sql.Open("sqlite", "file:"+filepath.ToSlash(home)+"/a%3F%23%25.db"))(t)
	db.SetMaxOpenConns(1)
	assert.Must(db.ExecContext(t.Context(), `PRAGMA journal_mode = WAL; CREATE TABLE message (text); CREATE TABLE credential (value);
		INSERT INTO message VALUES ('committed'); INSERT INTO credential VALUES ('made-up-secret');
		BEGIN; INSERT INTO message VALUES ('unfinished')`))(t)

	for _, state := range []string{"open", "closed"} {
		content := assert.Must(packedDatabase(t, home))(t)
		if bytes.Contains(content, []byte("made-up-secret")) {
			t.Errorf("the copy of the %s database has the secret", state)
		}
		name := filepath.Join(t.TempDir(), "copy.db")
		assert.NoError(t, os.WriteFile(name, content, 0o600))
		saved := assert.Must(sql.Open("sqlite", name))(t)
		var messages string
		assert.NoError(t, saved.QueryRowContext(t.Context(), "SELECT group_concat(text) FROM message").Scan(&messages))
		assert.Equal(t, messages, "committed")
		assert.NoError(t, saved.Close())
		assert.NoError(t, db.Close())
	}
}

func TestOnlyARealDatabaseIsSaved(t *testing.T) {
	home := t.TempDir()
	name := filepath.Join(home, testDatabase.Path)
	assert.Equal(t, assert.Must(packedDatabase(t, home))(t), nil)

	assert.NoError(t, os.WriteFile(filepath.Join(home, "other"), bytes.Repeat([]byte("text"), 100), 0o600))
	assert.NoError(t, os.Symlink("other", name))
	assert.Equal(t, assert.Must(packedDatabase(t, home))(t), nil)

	assert.NoError(t, os.Rename(filepath.Join(home, "other"), name))
	_, err := packedDatabase(t, home)
	assert.ErrorContains(t, err, "copying the database "+testDatabase.Path)
}
