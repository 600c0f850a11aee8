package state

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestLogRotationKeepsNewestLines(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), "state"))
	file := assert.Must(folder.OpenLog())(t)
	defer file.Close()
	log, all := folder.RotateLog(file), []byte{}
	for n := 0; len(all) < 5*maxLogSize; n++ {
		line := fmt.Appendf(nil, "%01000d\n", n)
		assert.Must(log.Write(line))(t)
		all = append(all, line...)
	}

	older, newer := assert.Must(os.ReadFile(folder.path(previousLogFile)))(t), assert.Must(os.ReadFile(folder.path(logFile)))(t)
	if len(older) < maxLogSize-1001 || len(older) > maxLogSize || len(newer) > maxLogSize || !bytes.HasSuffix(all, append(older, newer...)) {
		t.Errorf("the files have %d and %d bytes, want the last lines, and at most %d in each", len(older), len(newer), maxLogSize)
	}
}

func TestUsersOwnLogFileIsNotRotated(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), "state"))
	assert.NoError(t, assert.Must(folder.OpenLog())(t).Close())
	file := assert.Must(os.Create(filepath.Join(t.TempDir(), logFile)))(t)
	defer file.Close()
	for range 3 {
		assert.Must(folder.RotateLog(file).Write(make([]byte, maxLogSize)))(t)
	}
	if size := assert.Must(file.Stat())(t).Size(); size != 3*maxLogSize {
		t.Errorf("the file has %d bytes, want all %d", size, 3*maxLogSize)
	}
}
