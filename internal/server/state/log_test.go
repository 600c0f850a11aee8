package state

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestLogRotationKeepsNewestLines(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), "state"))
	file := testnet.Must(folder.OpenLog())(t)
	defer file.Close()
	log, all := folder.LimitLog(file), []byte{}
	for n := 0; len(all) < 5*maxLogSize; n++ {
		line := fmt.Appendf(nil, "%01000d\n", n)
		testnet.Must(log.Write(line))(t)
		all = append(all, line...)
	}

	older, newer := testnet.Must(os.ReadFile(folder.path(previousLogFile)))(t), testnet.Must(os.ReadFile(folder.path(logFile)))(t)
	if len(older) < maxLogSize-1001 || len(older) > maxLogSize || len(newer) > maxLogSize || !bytes.HasSuffix(all, append(older, newer...)) {
		t.Errorf("the files have %d and %d bytes, want the last lines, and at most %d in each", len(older), len(newer), maxLogSize)
	}
}

func TestUsersOwnLogFileIsNotRotated(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), "state"))
	testnet.Check(t, testnet.Must(folder.OpenLog())(t).Close())
	file := testnet.Must(os.Create(filepath.Join(t.TempDir(), logFile)))(t)
	defer file.Close()
	for range 3 {
		testnet.Must(folder.LimitLog(file).Write(make([]byte, maxLogSize)))(t)
	}
	if size := testnet.Must(file.Stat())(t).Size(); size != 3*maxLogSize {
		t.Errorf("the file has %d bytes, want all %d", size, 3*maxLogSize)
	}
}
