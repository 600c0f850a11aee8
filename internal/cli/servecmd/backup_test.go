package servecmd

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestTruncatedOrCorruptBackupLeavesNoFile(t *testing.T) {
	for length, want := range map[string]string{"8192": "incomplete", "4096": "did not pass its check"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", length)
			_, _ = io.WriteString(w, strings.Repeat("nonsense", 512))
		}))
		admin := assert.Must(client.New(server.URL, "made-up"))(t)
		folder := t.TempDir()
		_, err := backUpToFile(t.Context(), admin, filepath.Join(folder, "copy.db"))
		assert.ErrorContains(t, err, want)
		if files := assert.Must(os.ReadDir(folder))(t); len(files) > 0 {
			t.Errorf("%s: %v is left", want, files)
		}
		admin.Close()
		server.Close()
	}
}
