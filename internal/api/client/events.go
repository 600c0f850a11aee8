package client

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandstile/sandstile/internal/api"
)

// ErrStreamEnded means that serve has stopped, or has dropped the reader.
var ErrStreamEnded = errors.New("the stream of events has ended")

// A Stream is a client's connection to /v1/events.
type Stream struct {
	io.Closer
	lines *bufio.Scanner
}

// Follow opens a stream with every event from now on, of one session or with ""
// of all. To see everything, open it first and read the lists after.
func (c *Client) Follow(ctx context.Context, name string) (*Stream, error) {
	answer, err := c.send(ctx, http.MethodGet, "/v1/events?"+url.Values{"session": {name}}.Encode(), nil)
	if err != nil {
		return nil, err
	}
	return &Stream{Closer: answer, lines: bufio.NewScanner(answer)}, nil
}

// Next waits for the next event.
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
