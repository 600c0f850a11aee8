package toolsetup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/agent/nssdb"
)

// newerNSSFolder is where Chromium 146 and later keep the database if nssdb.Folder does not exist.
const newerNSSFolder = ".local/share/pki/nssdb"

const nssTimeout = 30 * time.Second

// trustInChromium adds a CA, given as PEM, to Chromium's certificate database in the home dir, and
// creates the database if needed. If the CA cannot be added, the database is left unchanged.
func trustInChromium(ctx context.Context, dir, ca string) error {
	folder, err := home.OpenFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()

	dbFolder := nssdb.Folder
	// A new database in nssdb.Folder would hide the existing one.
	if !folder.Exists(dbFolder) && folder.Exists(newerNSSFolder) {
		dbFolder = newerNSSFolder
	}
	certificates, keys := path.Join(dbFolder, nssdb.CertificatesFile), path.Join(dbFolder, nssdb.KeysFile)
	var old nssdb.Database
	for name, content := range map[string]*[]byte{certificates: &old.Certificates, keys: &old.Keys} {
		if folder.Exists(name+"-journal") || folder.Exists(name+"-wal") {
			return fmt.Errorf("%s has a change that is not finished; open it once with Chromium or certutil", name)
		}
		*content, err = folder.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}

	ctx, cancel := context.WithTimeout(ctx, nssTimeout)
	defer cancel()
	added, err := old.Add(ctx, ca)
	if err != nil {
		return fmt.Errorf("in %s: %w", dbFolder, err)
	}
	if bytes.Equal(added.Certificates, old.Certificates) {
		return nil
	}
	// The certificates are written last, because the next call takes the CA's presence to mean that
	// everything is done.
	if err := folder.Replace(keys, added.Keys, 0o600); err != nil {
		return err
	}
	return folder.Replace(certificates, added.Certificates, 0o600)
}
