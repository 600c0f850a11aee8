package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestABackupThatIsCutOrDamagedLeavesNoFile(t *testing.T) {
	for length, want := range map[string]string{"8192": "incomplete", "4096": "did not pass its check"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", length)
			_, _ = io.WriteString(w, strings.Repeat("nonsense", 512))
		}))
		client, folder := testnet.Must(client.New(server.URL, "made-up"))(t), t.TempDir()
		testnet.WantError(t, backUp(t.Context(), client, filepath.Join(folder, "copy.db")), want)
		if left := testnet.Must(os.ReadDir(folder))(t); len(left) > 0 {
			t.Errorf("%s: %v is left", want, left)
		}
		client.Close()
		server.Close()
	}
}
