package reads

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// MaxBody is the size of the largest body that is checked, both before and after decompression.
// An npm audit of a project with ten thousand packages takes a few MiB.
const MaxBody = 8 << 20

// maxMembers bounds the memory that parsing a body with very short members takes.
const maxMembers = 100_000

// A BodyCheck reports whether a JSON object with these top-level members is the body of a read.
type BodyCheck func(members map[string]json.RawMessage) bool

// Passes reports whether the complete body of a request with that header passes the check. It
// decompresses gzip, and rejects any other content encoding.
func (check BodyCheck) Passes(body []byte, header http.Header) bool {
	var decoded io.Reader = bytes.NewReader(body)
	switch encoding := strings.Join(header["Content-Encoding"], ","); {
	case strings.EqualFold(encoding, "gzip"):
		decompressed, err := gzip.NewReader(decoded)
		if err != nil {
			return false
		}
		decoded = decompressed
	case encoding != "":
		return false
	}
	limited := &io.LimitedReader{R: decoded, N: MaxBody + 1}
	members, ok := parseObject(json.NewDecoder(limited))
	return ok && limited.N > 0 && check(members)
}

// parseObject returns the members of a JSON object. It fails if a name occurs twice, or if
// anything follows the object.
func parseObject(decoder *json.Decoder) (members map[string]json.RawMessage, ok bool) {
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, false
	}
	members = map[string]json.RawMessage{}
	for decoder.More() {
		token, _ := decoder.Token()
		name, isName := token.(string)
		if !isName || members[name] != nil || len(members) == maxMembers {
			return nil, false
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, false
		}
		members[name] = value
	}
	last, _ := decoder.Token()
	_, err := decoder.Token()
	return members, last == json.Delim('}') && err == io.EOF
}

// isLFSDownload accepts a Git LFS batch request whose operation is a download.
func isLFSDownload(members map[string]json.RawMessage) bool {
	return string(members["operation"]) == `"download"` && hasOnly(members, "operation", "transfers", "ref", "objects", "hash_algo")
}

// isBulkAudit accepts npm's bulk audit, which has a flat list of versions for each package.
func isBulkAudit(members map[string]json.RawMessage) bool {
	for _, versions := range members {
		if versions[0] != '[' || bytes.ContainsAny(versions[1:], "[{") {
			return false
		}
	}
	return true
}

// isTreeAudit accepts the dependency tree that older versions of npm, Yarn and pnpm send for an audit.
func isTreeAudit(members map[string]json.RawMessage) bool {
	return hasOnly(members, "name", "version", "requires", "dependencies", "install", "remove", "metadata", "dev", "integrity", "lockfileVersion")
}

func hasOnly(members map[string]json.RawMessage, names ...string) bool {
	for name := range members {
		if !slices.Contains(names, name) {
			return false
		}
	}
	return true
}
