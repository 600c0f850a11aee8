package main

import (
	"io"
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestPrintableSpellsOutWhatATerminalWouldActOn(t *testing.T) {
	if got, want := printable("é \x1b[2J\r\n\t\u009b\u202e"), `é \x1b[2J\r\n\t\u009b\u202e`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEnvPrintsNoNameThatAShellWouldRun(t *testing.T) {
	_, err := (&environment.Environment{Unset: []string{"A;id"}}).Shell()
	testnet.WantError(t, err, "variable's name")
}

func TestEachStageOfARecordIsPrintedOnce(t *testing.T) {
	printer := logPrinter{unfinished: map[int64]stage{}}
	var printed []int
	pending, running, done := api.Record{Outcome: filter.Pending, Open: true}, api.Record{Outcome: filter.Allowed, Open: true}, api.Record{}
	for i, c := range []struct {
		id     int64
		record api.Record
	}{{1, running}, {2, done}, {1, pending}, {1, running}, {2, running}, {2, done}, {1, done}, {1, done}, {3, pending}, {3, running}} {
		if c.record.ID = c.id; printer.isNews(c.record) {
			printed = append(printed, i)
		}
	}
	if want := []int{0, 1, 6, 8, 9}; !slices.Equal(printed, want) {
		t.Errorf("printed the steps %v, want %v", printed, want)
	}
}

func TestWhatNetHTTPQuotesFromAnOriginIsNotLogged(t *testing.T) {
	defer log.SetOutput(log.Writer())
	var stderr strings.Builder
	log.SetOutput(&stderr)
	w := newLogWriter(&stderr)
	newLogger(w).Info("ours")
	log.Print("Unsolicited response starting with " + realKey)
	w.close()
	if got := stderr.String(); !strings.Contains(got, "ours") || strings.Contains(got, realKey) {
		t.Errorf("logged %q", got)
	}
}

func TestALogThatNobodyReadsHoldsNothingUp(t *testing.T) {
	unread, stderr := io.Pipe()
	w := newLogWriter(stderr)
	w.start()
	for range 2 * logBacklog {
		testnet.Must(w.Write([]byte("line\n")))(t)
	}
	first := make([]byte, 5)
	testnet.Must(io.ReadFull(unread, first))(t)
	testnet.WantText(t, string(first), "line\n")
	testnet.Check(t, unread.Close())
	w.close()
}
