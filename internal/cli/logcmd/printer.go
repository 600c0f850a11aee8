package logcmd

import (
	"context"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

// A stage is how far a request has come. A request only ever moves to a higher stage.
type stage int

const (
	stagePending stage = iota
	stageOpen
	stageFinished
)

func stageOf(r api.Record) stage {
	switch {
	case !r.Open:
		return stageFinished
	case r.Outcome == filter.Pending:
		return stagePending
	default:
		return stageOpen
	}
}

// A recordPrinter prints each stage of each selected record once, even if it is given a stage
// twice or late. It relies on records first appearing in the order of their ids.
type recordPrinter struct {
	selection  api.RecordFilter
	print      func(api.Record) error
	highestID  int64
	unfinished map[int64]stage // the last seen stage of each record that has not finished, by id
}

func newRecordPrinter(selection api.RecordFilter, printRecord func(api.Record) error) *recordPrinter {
	return &recordPrinter{selection: selection, print: printRecord, unfinished: map[int64]stage{}}
}

// sync prints what has changed in the session's list since the printer last saw it.
func (p *recordPrinter) sync(ctx context.Context, admin *client.Client, sessionID string, following bool) error {
	finishedUpTo := p.highestID
	for id := range p.unfinished {
		finishedUpTo = min(finishedUpTo, id-1)
	}
	query := p.selection
	if following {
		// An open record may get the selected outcome later, and the printer must know the record by then.
		query.Outcome = ""
	}
	for record, err := range admin.Records(ctx, sessionID, query, finishedUpTo) {
		if err != nil {
			return err
		}
		if err := p.update(record); err != nil {
			return err
		}
	}
	return nil
}

// update prints a record if it is selected, and is new or has reached a later stage.
func (p *recordPrinter) update(r api.Record) error {
	if !p.advance(r) || !p.selection.Matches(r) {
		return nil
	}
	return p.print(r)
}

// advance notes a record's stage, and reports whether that is further than the record was last seen to be.
func (p *recordPrinter) advance(r api.Record) bool {
	if r.ID <= p.highestID {
		last, isUnfinished := p.unfinished[r.ID]
		if !isUnfinished || stageOf(r) <= last {
			return false
		}
	}
	p.highestID = max(p.highestID, r.ID)
	if r.Open {
		p.unfinished[r.ID] = stageOf(r)
	} else {
		delete(p.unfinished, r.ID)
	}
	return true
}
