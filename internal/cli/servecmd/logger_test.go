package servecmd

import (
	"io"
	"log"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestLoggerSilencesStandardLogger(t *testing.T) {
	const key = "made-up-real-key-0123456789"
	defer log.SetOutput(log.Writer())
	var stderr strings.Builder
	log.SetOutput(&stderr)
	w := newLogWriter(&stderr)
	newLogger(&console.Console{}, w).Info("ours")
	log.Print("Unsolicited response starting with " + key)
	w.close()
	if got := stderr.String(); !strings.Contains(got, "ours") || strings.Contains(got, key) {
		t.Errorf("logged %q", got)
	}
}

func TestLogWriterDoesNotBlockWithoutReader(t *testing.T) {
	unread, stderr := io.Pipe()
	w := newLogWriter(stderr)
	w.start()
	for range 2 * logQueueSize {
		assert.Must(w.Write([]byte("line\n")))(t)
	}
	first := make([]byte, 5)
	assert.Must(io.ReadFull(unread, first))(t)
	assert.Contains(t, string(first), "line\n")
	assert.NoError(t, unread.Close())
	w.close()
}
