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

// MaxBody is the largest body that is checked, both as it is sent and decoded. The audit of
// a project with ten thousand packages has a few MiB.
const MaxBody = 8 << 20

// A BodyCheck reports whether the members of a JSON object are those of a read.
type BodyCheck func(members map[string]json.RawMessage) bool

// Passes reports whether a whole body, as it is sent with header, is that of a read.
func (check BodyCheck) Passes(body []byte, header http.Header) bool {
	var plain io.Reader = bytes.NewReader(body)
	switch coding := strings.Join(header["Content-Encoding"], ","); {
	case strings.EqualFold(coding, "gzip"):
		var err error
		if plain, err = gzip.NewReader(plain); err != nil {
			return false
		}
	case coding != "":
		return false
	}
	limited := &io.LimitedReader{R: plain, N: MaxBody + 1}
	members, ok := membersOf(json.NewDecoder(limited))
	return ok && limited.N > 0 && check(members)
}

// maxMembers bounds the memory that a body of very short members takes.
const maxMembers = 100_000

// membersOf fails unless decoder has just one object, in which no name stands twice.
func membersOf(decoder *json.Decoder) (members map[string]json.RawMessage, ok bool) {
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, false
	}
	members = map[string]json.RawMessage{}
	for decoder.More() {
		token, _ := decoder.Token()
		name, isName := token.(string)
		var value json.RawMessage
		if !isName || members[name] != nil || len(members) == maxMembers || decoder.Decode(&value) != nil {
			return nil, false
		}
		members[name] = value
	}
	last, _ := decoder.Token()
	_, err := decoder.Token()
	return members, last == json.Delim('}') && err == io.EOF
}

func isLFSDownload(members map[string]json.RawMessage) bool {
	return string(members["operation"]) == `"download"` && hasOnly(members, "operation", "transfers", "ref", "objects", "hash_algo")
}

// isBulkAudit wants a list of versions for each package.
func isBulkAudit(members map[string]json.RawMessage) bool {
	for _, versions := range members {
		if versions[0] != '[' || bytes.ContainsAny(versions[1:], "[{") {
			return false
		}
	}
	return true
}

// isTreeAudit wants the tree of packages that older versions of npm, Yarn and pnpm send.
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
