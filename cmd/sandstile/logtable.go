package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
)

// wideTerminal is the width from which whole rows leave room for a request.
const wideTerminal = 160

var outcomeStyles = map[filter.Outcome]style{
	filter.Pending: yellow, filter.Allowed: green, filter.Blocked: red, filter.Refused: magenta, filter.Failed: cyan,
}

// A logTable has columns of fixed widths, since the list is printed as it arrives.
type logTable struct {
	colour palette
	width  int    // of the terminal, or 0
	date   string // of the last row
}

func newLogTable() *logTable {
	columns, _ := terminalSize()
	return &logTable{colour: takesColour(os.Stdout), width: columns}
}

// A narrow table has the date on a line of its own, and the reason after the request.
func (t *logTable) narrow() bool { return t.width > 0 && t.width < wideTerminal }

type logRow struct {
	time, outcome, reason, status, sent, received, took, request string
}

func (t *logTable) header() string {
	row := logRow{"TIME", "OUTCOME", "REASON", "STATUS", "SENT", "RECEIVED", "TOOK", "REQUEST"}
	if t.narrow() {
		row.reason, row.status, row.received = "", "CODE", "RECVD"
	}
	return t.colour.paint(bold, t.line(row, false, plain))
}

func (t *logTable) row(r api.Record) string {
	row := logRow{localTime(r.Time), cell(string(r.Outcome)), printable(string(r.Reason)), "-", "-", "-", "open", describeRequest(r)}
	if r.Status != 0 {
		row.status = strconv.Itoa(r.Status)
	}
	if !r.Open {
		row.sent, row.received, row.took = size(r.BytesSent), size(r.BytesReceived), elapsed(r.DurationMS)
	}
	var dateLine string
	if t.narrow() {
		before := t.date
		if t.date, row.time, _ = strings.Cut(row.time, " "); t.date != before {
			dateLine = t.colour.paint(faint, t.date) + "\n"
		}
	}
	return dateLine + t.line(row, t.colour, outcomeStyles[r.Outcome])
}

// line puts a request that has no room below its row, where the terminal need not
// break it in the middle of its host.
func (t *logTable) line(row logRow, colour palette, outcome style) string {
	when, what := fmt.Sprintf("%-19s  ", row.time), fmt.Sprintf("%-7s  %-18s  ", row.outcome, cell(row.reason))
	status, amounts := fmt.Sprintf("%6s  ", row.status), fmt.Sprintf("%7s  %8s  %8s", row.sent, row.received, row.took)
	var reason string
	if t.narrow() {
		when, what = fmt.Sprintf("%-8s ", row.time), fmt.Sprintf("%-7s ", row.outcome)
		status, amounts = fmt.Sprintf("%4s ", row.status), fmt.Sprintf("%6s %6s %6s", row.sent, row.received, row.took)
		if row.reason != "" {
			reason = "  " + row.reason
		}
	}
	gap := "  "
	if t.width > 0 && len(when+what+status+amounts+gap+row.request+reason) > t.width {
		gap = "\n" + strings.Repeat(" ", len(when))
	}
	return colour.paint(faint, when) + colour.paint(outcome, what) + status + colour.paint(faint, amounts) + gap + row.request + colour.paint(outcome, reason)
}
