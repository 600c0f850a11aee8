package reads_test

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter/internal/reads"
)

const (
	pack  = "application/x-git-upload-pack-request"
	lfs   = "application/vnd.git-lfs+json; charset=utf-8"
	plain = "application/json"
	batch = "POST /r.git/info/lfs/objects/batch"
	bulk  = "POST /mirror/-/npm/v1/security/advisories/bulk"
)

func isRead(line, mediaType, coding string, body []byte) bool {
	method, target, _ := strings.Cut(line, " ")
	path, _, _ := strings.Cut(target, "?")
	header := http.Header{"Content-Type": {mediaType}}
	if coding != "" {
		header.Set("Content-Encoding", coding)
	}
	read, check := reads.Classify(reads.Request{Method: method, Path: path, Query: target[len(path):], Header: header, HasBody: len(body) > 0})
	return read || check != nil && check.Passes(body, header)
}

func TestWhatIsARead(t *testing.T) {
	for _, c := range []struct {
		line, mediaType, body string
		want                  bool
	}{
		{"GET /a?b=c", "", "", true},
		{"HEAD /a/../b", "", "", true},
		{"GET /r.git/info/refs?service=git-upload-pack", "", "", true},
		{"GET /docs/git-receive-pack.html?from=git-receive-pack", "", "", true},
		{"POST /r.git/git-upload-pack", pack, "0000", true},
		{batch, lfs, `{"operation": "download", "transfers": ["basic"], "objects": [{"oid": "a", "size": 1}]}`, true},
		{bulk, plain, `{"@a/b": ["1.0.0"], "query": []}`, true},
		{"POST /-/npm/v1/security/audits/quick", plain, `{"name": "a", "requires": {}, "dependencies": {}}`, true},

		{"GET /a", "", "a body", false},
		{"GET /a?x=1&%5Fmethod=DELETE", "", "", false},
		{"WEBSOCKET /a", "", "", false},
		{"OPTIONS /a", "", "", false},
		{"PUT /@a%2fb", plain, "{}", false},
		{"POST /a", "", "", false},
		{"GET /r.git/info/refs?service=git-receive-pack", "", "", false},
		{"GET /r.git/info/%72efs/?bad=%&service=git-%52eceive-pack", "", "", false},
		{"GET /r.git/git-receive-pack", "", "", false},
		{"POST /r.git/git-receive-pack", pack, "0000", false},
		{"POST /r.git/git-receive-pack/../git-upload-pack", pack, "0000", false},
		{"POST /r.git/git-receive-pack%3F/git-upload-pack", pack, "0000", false},
		{"POST /r.git/git-receive-pack;/git-upload-pack", pack, "0000", false},
		{"POST /files/git-upload-pack?content=secret", pack, "0000", false},
		{"POST /files/git-upload-pack", plain, `{"content": "secret"}`, false},
		{"POST /files/git-upload-pack", pack + "; x=application/json", "{}", false},
		{batch, lfs, `{"operation": "upload"}`, false},
		{batch, lfs, `{"objects": []}`, false},
		{batch, lfs, `{"operation": "upload", "operation": "download"}`, false},
		{batch, lfs, `{"operation": "download", "Operation": "upload"}`, false},
		{batch, lfs, `{"operation": "download"} {"operation": "upload"}`, false},
		{batch, lfs, `{"operation": "download"`, false},
		{"POST /graphql/-/npm/v1/security/advisories/bulk", plain, `{"query": "mutation { publish }"}`, false},
		{"POST /graphql/-/npm/v1/security/audits", plain, `{"query": "mutation { publish }"}`, false},
		{bulk, plain, `{"files": [{"content": "secret"}]}`, false},
	} {
		if got := isRead(c.line, c.mediaType, "", []byte(c.body)); got != c.want {
			t.Errorf("%s with %s: got %t", c.line, c.body, got)
		}
	}
}

func zipped(text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.Bytes()
}

func TestABodyIsCheckedAsItsOriginWillDecodeIt(t *testing.T) {
	const audit = `{"a": ["1.0.0"]}`
	if !isRead(bulk, plain, "gzip", zipped(audit)) {
		t.Error("npm's compressed audit is no read")
	}
	if isRead(bulk, plain, "br", []byte(audit)) || isRead(bulk, plain, "gzip", append(zipped(audit), zipped(audit)...)) ||
		isRead(bulk, plain, "gzip", zipped(audit+strings.Repeat(" ", reads.MaxBody)+"hidden")) {
		t.Error("a body that was not wholly understood is a read")
	}
}

func FuzzAnLFSReadNamesTheDownload(f *testing.F) {
	f.Add([]byte(`{"operation":"download","objects":[]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if len(body) > 0 && isRead(batch, lfs, "", body) && !bytes.Contains(body, []byte(`"download"`)) {
			t.Errorf("%q is a read", body)
		}
	})
}
