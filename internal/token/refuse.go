package token

import (
	"bytes"
	"fmt"
	"io"
)

// Find is [In] for a text of any size. Its memory does not grow with r.
func Find(r io.Reader) (Kind, error) {
	var window bytes.Buffer
	for {
		n, err := window.ReadFrom(io.LimitReader(r, searchWindow))
		if err != nil {
			return "", err
		}
		if kind := In(window.String()); kind != None || n < searchWindow {
			return kind, nil
		}
		window.Next(window.Len() - searchOverlap)
		if bytes.HasPrefix(window.Bytes(), []byte("sk-")) { // or the end of "task-" would start a word
			window.Next(1)
		}
	}
}

// Refuse fails if r, which is on its way into a sandbox, has one. What names r in the error.
func Refuse(what string, r io.Reader) error {
	kind, err := Find(r)
	if kind != None {
		return fmt.Errorf("%s holds %s, which a sandbox must not have", what, kind)
	}
	return err
}
