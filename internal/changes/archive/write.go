package archive

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// A Repository is the input of [Write] for one repository.
type Repository struct {
	Header Header
	// PatchFiles are the paths of the patches that follow the header. Their sizes must be the ones in the header.
	PatchFiles []string
}

// Write writes an archive. It calls writeState for the resume state, and turns each of that function's writes into one chunk.
func Write(w io.Writer, repositories []Repository, writeState func(io.Writer) error) error {
	if _, err := io.WriteString(w, format2Line); err != nil {
		return err
	}
	for _, r := range repositories {
		if err := json.NewEncoder(w).Encode(r.Header); err != nil {
			return err
		}
		for _, name := range r.PatchFiles {
			if err := copyFile(w, name); err != nil {
				return err
			}
		}
	}
	if err := writeState(stateWriter{w}); err != nil {
		return err
	}
	_, err := io.WriteString(w, endLine)
	return err
}

func copyFile(w io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

type stateWriter struct{ w io.Writer }

func (s stateWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if _, err := fmt.Fprintf(s.w, "%s%d\n", statePrefix, len(p)); err != nil {
		return 0, err
	}
	return s.w.Write(p)
}
