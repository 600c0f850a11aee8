package client

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/sandstile/sandstile/internal/api"
)

// ErrStreamEnded means that the server has stopped, or has disconnected the reader.
var ErrStreamEnded = errors.New("the stream of events has ended")

// A Stream reads server-sent events from /v1/events. The caller must close it.
type Stream struct {
	io.Closer
	lines *bufio.Scanner
}

// Follow opens a stream of the future events of one session, or of all sessions if session
// is "". To miss no change, open the stream first and fetch the lists afterwards.
func (c *Client) Follow(ctx context.Context, session string) (*Stream, error) {
	response, err := c.download(ctx, "/v1/events?"+url.Values{"session": {session}}.Encode())
	if err != nil {
		return nil, err
	}
	return &Stream{Closer: response, lines: bufio.NewScanner(response)}, nil
}

// Next waits for the next event. It returns [ErrStreamEnded] if there will be no more.
func (s *Stream) Next() (api.Event, error) {
	var event api.Event
	for s.lines.Scan() {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); {
		case field == "event":
			event.Type = api.EventType(value)
		case field == "data":
			event.Data = json.RawMessage(value)
		case s.lines.Text() == "" && event.Type != "":
			return event, nil
		}
	}
	return api.Event{}, ErrStreamEnded
}
