// Package textfile reads a text file that a person has written, whichever editor or shell saved it. Its
// one function is [Read].
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 16 << 20

// Read returns a file's content without a byte order mark, and with \n for every line break. It converts
// UTF-16 to UTF-8 if the file starts with a byte order mark. Without one, the bytes are not converted.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxSize {
		return "", fmt.Errorf("%s is over the limit of %d MiB", path, maxSize>>20)
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return normalizer.Replace(string(content)), nil
}

// normalizer converts line breaks. It also drops the byte order marks that concatenating files leaves.
var normalizer = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "")
