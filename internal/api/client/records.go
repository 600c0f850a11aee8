package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sandstile/sandstile/internal/api"
)

// Records yields a session's selected records whose id is greater than afterID, oldest
// first. It fetches them a page at a time, and stops after yielding an error.
func (c *Client) Records(ctx context.Context, session string, selection api.RecordFilter, afterID int64) iter.Seq2[api.Record, error] {
	return func(yield func(api.Record, error) bool) {
		query := selection.Query()
		query.Set("order", "oldest")
		query.Set("limit", "1000")
		if afterID > 0 {
			query.Set("cursor", strconv.FormatInt(afterID, 10))
		}
		for {
			page, err := get[api.Page[api.Record]](ctx, c, sessionPath(session)+"/requests?"+query.Encode())
			if err != nil {
				yield(api.Record{}, err)
				return
			}
			for _, record := range page.Items {
				if !yield(record, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.Set("cursor", page.Next)
		}
	}
}

// Hosts returns the totals of a session's selected records for each host.
func (c *Client) Hosts(ctx context.Context, session string, selection api.RecordFilter) ([]api.HostSummary, error) {
	return list[api.HostSummary](ctx, c, sessionPath(session)+"/hosts?"+selection.Query().Encode())
}

// DeleteRecords deletes a session's records that began before the given time, or all of
// them if the time is zero. The call has no timeout, because there may be millions.
func (c *Client) DeleteRecords(ctx context.Context, session string, before time.Time) (api.Deletion, error) {
	path := sessionPath(session) + "/requests"
	if !before.IsZero() {
		path += "?" + url.Values{"before": {before.Format(time.RFC3339Nano)}}.Encode()
	}
	return call[api.Deletion](ctx, c.withoutTimeout(), http.MethodDelete, path, nil)
}
