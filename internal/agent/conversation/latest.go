package conversation

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"regexp"
	"time"
)

// An IDPattern finds the ids of conversations in the paths of their files.
type IDPattern struct {
	// Path is a regular expression for a file's whole path under the home. Its only group is the id.
	Path string `yaml:"path" json:"path"`
	// Contains is text that the file must have. It tells a conversation from one that never began.
	Contains string `yaml:"contains" json:"contains,omitempty"`
}

// Compile returns the expression for the paths.
func (p IDPattern) Compile() (*regexp.Regexp, error) {
	expression, err := regexp.Compile(`^(?:` + p.Path + `)$`)
	if err != nil || expression.NumSubexp() != 1 {
		return nil, errors.New(`write a regular expression with one group for the id, like \.agent/chats/([\w-]+)\.json`)
	}
	return expression, nil
}

// safeID matches the ids that can be neither a flag nor a path.
var safeID = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// Latest reports whether an archive from [Pack] has a conversation in paths. Given a pattern, it also
// returns the id of the latest one. The archive is untrusted and this runs on the host, so an id has only
// letters, digits and inner punctuation.
func Latest(r io.Reader, paths Paths, pattern *IDPattern) (id string, found bool, err error) {
	var inPath, inContent *regexp.Regexp
	if pattern != nil {
		inPath, err = pattern.Compile()
		if err != nil {
			return "", false, err
		}
		inContent = regexp.MustCompile(regexp.QuoteMeta(pattern.Contains))
	}
	var latest time.Time
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return id, id != "", nil
		case err != nil:
			return "", false, err
		case !paths.has(header.Name):
			continue
		case pattern == nil:
			return "", true, nil
		}
		match := inPath.FindStringSubmatch(header.Name)
		if match != nil && safeID.MatchString(match[1]) && header.ModTime.After(latest) && inContent.MatchReader(bufio.NewReader(archive)) {
			id, latest = match[1], header.ModTime
		}
	}
}
