// Package textfile reads text as people's editors and shells save it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 16 << 20

// Read returns a file as UTF-8, with no byte order mark and with \n for every line
// break. Bytes that are neither UTF-8 nor UTF-16 stay as they are.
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
	content, _, err = transform.Bytes(unicode.BOMOverride(decoderWithoutMark(content)), content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return tidy.Replace(string(content)), nil
}

// tidy also drops the marks that joining files leaves in the middle.
var tidy = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "")

// decoderWithoutMark knows UTF-16 by the zero in a first character that is ASCII.
func decoderWithoutMark(content []byte) transform.Transformer {
	switch bytes.IndexByte(content, 0) {
	case 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}
