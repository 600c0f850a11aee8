package conversation

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"regexp"
	"time"
)

var (
	claudeTranscript = regexp.MustCompile(`^\.claude/projects/[^/]+/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl$`)
	claudeMessage    = regexp.MustCompile(`"type":"user"`)
)

// LatestClaudeID returns the id of the latest Claude Code conversation in an archive from [Pack], or
// "" if no conversation has a user message. The archive is untrusted and this runs on the host, so the
// result is always a well-formed UUID.
func LatestClaudeID(r io.Reader) (id string, _ error) {
	var latest time.Time
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return id, nil
		} else if err != nil {
			return "", err
		}
		match := claudeTranscript.FindStringSubmatch(header.Name)
		if match != nil && header.ModTime.After(latest) && claudeMessage.MatchReader(bufio.NewReader(archive)) {
			id, latest = match[1], header.ModTime
		}
	}
}
