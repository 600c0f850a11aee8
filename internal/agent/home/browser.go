package home

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/sandstile/sandstile/internal/agent/nssdb"
)

// newerNSSFolder is what Chromium 146 and later use while nssdb.Folder does not exist.
const newerNSSFolder = ".local/share/pki/nssdb"

const nssTimeout = 30 * time.Second

// TrustInBrowser adds a CA, given as PEM, to the database that Chromium uses in dir,
// or makes one. A database that it cannot add to stays as it is.
func TrustInBrowser(ctx context.Context, dir, ca string) error {
	home, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer home.root.Close()

	place := nssdb.Folder
	if !home.has(place) && home.has(newerNSSFolder) { // a new database would hide that one
		place = newerNSSFolder
	}
	certificates, keys := path.Join(place, nssdb.CertificatesFile), path.Join(place, nssdb.KeysFile)
	var old nssdb.Database
	for name, content := range map[string]*[]byte{certificates: &old.Certificates, keys: &old.Keys} {
		if home.has(name+"-journal") || home.has(name+"-wal") {
			return fmt.Errorf("%s has a change that is not finished; open it once with Chromium or certutil", name)
		}
		if *content, err = home.ReadFile(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}

	ctx, cancel := context.WithTimeout(ctx, nssTimeout)
	defer cancel()
	added, err := old.Add(ctx, ca)
	if err != nil {
		return fmt.Errorf("in %s: %w", place, err)
	}
	if bytes.Equal(added.Certificates, old.Certificates) {
		return nil
	}
	// The certificate goes last, because the next call takes it to mean that all is done.
	if err := home.replace(keys, added.Keys); err != nil {
		return err
	}
	return home.replace(certificates, added.Certificates)
}
