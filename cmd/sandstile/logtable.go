package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/admin"
)

// wideTerminal is the width from which whole rows leave room for a request.
const wideTerminal = 130

var outcomeStyles = map[filter.Outcome]style{
	filter.Pending: yellow, filter.Allowed: green, filter.Blocked: red, filter.Refused: magenta, filter.Failed: cyan,
}

// A logTable has columns of fixed widths, since the list is printed as it arrives.
// A narrow one has the date on a line of its own, and the reason after the request.
type logTable struct {
	colour palette
	narrow bool
	date   string // of the last row
}

func newLogTable() *logTable {
	columns, _ := terminalSize()
	return &logTable{colour: takesColour(os.Stdout), narrow: columns > 0 && columns < wideTerminal}
}

type logRow struct {
	date, time, outcome, reason, status, sent, received, took, request string
}

func (t *logTable) header() string {
	return t.colour.paint(bold, t.line(logRow{
		date: "TIME", outcome: "OUTCOME", reason: "REASON", status: "STATUS", sent: "SENT", received: "RECEIVED", took: "TOOK", request: "REQUEST",
	}, false, plain))
}

func (t *logTable) row(r admin.Record) string {
	at := r.Time.Local()
	row := logRow{
		date: at.Format(time.DateOnly), time: at.Format(time.TimeOnly), outcome: cell(string(r.Outcome)), reason: cell(string(r.Reason)),
		status: "-", sent: "-", received: "-", took: "open", request: describeRequest(r),
	}
	if r.Status != 0 {
		row.status = strconv.Itoa(r.Status)
	}
	if !r.Open {
		row.sent, row.received, row.took = size(r.BytesSent), size(r.BytesReceived), elapsed(r.DurationMS)
	}
	var dateLine string
	if t.narrow {
		if r.Reason != "" {
			row.request += "  " + t.colour.paint(outcomeStyles[r.Outcome], row.reason)
		}
		if row.date != t.date {
			dateLine = t.colour.paint(faint, row.date) + "\n"
		}
		t.date, row.date = row.date, ""
	}
	return dateLine + t.line(row, t.colour, outcomeStyles[r.Outcome])
}

func (t *logTable) line(row logRow, colour palette, outcome style) string {
	at := strings.TrimSpace(row.date + " " + row.time)
	when, what := fmt.Sprintf("%-19s", at), fmt.Sprintf("%-7s  %-18s", row.outcome, row.reason)
	amounts := fmt.Sprintf("%7s  %8s  %8s", row.sent, row.received, row.took)
	if t.narrow {
		when, what = fmt.Sprintf("%-8s", at), fmt.Sprintf("%-7s", row.outcome)
		amounts = fmt.Sprintf("%6s  %8s  %6s", row.sent, row.received, row.took)
	}
	return fmt.Sprintf("%s  %s  %6s  %s  %s", colour.paint(faint, when), colour.paint(outcome, what), row.status, colour.paint(faint, amounts), row.request)
}
