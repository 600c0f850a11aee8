package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestACopyOfAShelfIsAnotherInstallation(t *testing.T) {
	first, second := shelf(filepath.Join(t.TempDir(), "a")), shelf(filepath.Join(t.TempDir(), "b"))
	if label := testnet.Must(first.installation())(t); label != "" {
		t.Errorf("it has the label %q before its first sandbox", label)
	}
	label := testnet.Must(first.makeInstallation())(t)
	testnet.Check(t, os.CopyFS(string(second), os.DirFS(string(first))))
	if again, other := testnet.Must(first.makeInstallation())(t), testnet.Must(second.installation())(t); again != label || other == label {
		t.Errorf("got %q, then %q, and for the copy %q", label, again, other)
	}
}

func TestAFailedStoreLeavesTheLastOne(t *testing.T) {
	s := shelf(t.TempDir())
	put := func(text string, room int64) error {
		return s.put("s_a", changesFile, func(file *os.File) error {
			_, err := io.WriteString(&boundedWriter{file: file, left: room}, text)
			return err
		})
	}
	testnet.Check(t, put("fits", 4))
	if err := put("too much", 4); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
	if files, kept := testnet.Must(os.ReadDir(s.path("s_a", "")))(t), testnet.Must(os.ReadFile(s.path("s_a", changesFile)))(t); len(files) != 1 || string(kept) != "fits" {
		t.Errorf("there are %v, with %q", files, kept)
	}
}

func TestAShelfOfTheFirstFormatIsReadWhole(t *testing.T) {
	s := shelf("testdata/format1")
	again := testnet.Must(json.Marshal(testnet.Must(s.ledger("s_a"))(t)))(t)
	testnet.WantText(t, string(testnet.Must(os.ReadFile(s.path("s_a", ledgerFile)))(t)), string(again))

	var read []string
	for changes, err := range repo.Read(bytes.NewReader(testnet.Must(os.ReadFile(s.path("s_a", changesFile)))(t))) {
		testnet.Check(t, err)
		read = append(read, fmt.Sprintf("%s %.2s %.2s %s", changes.Name, changes.Base, changes.Parents, testnet.Must(io.ReadAll(changes.Patch))(t)))
	}
	testnet.WantText(t, fmt.Sprint(read), "[shop 11 [22] changes\n]")
}
