package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/sandstile/sandstile/internal/files/textfile"
)

// TokenFile returns the path of the folder's own admin token, which it creates on first use.
func (l *Lock) TokenFile() (string, error) {
	path := l.folder.path(tokenFile)
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = l.writeFile(tokenFile, []byte(strings.ToLower(rand.Text())+"\n"))
	}
	return path, err
}

// ReadToken reads an admin token from a file.
func ReadToken(path string) (string, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(content)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one word of printable ASCII: the admin token", path)
	}
	return token, nil
}
