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
	uploadPackType = "application/x-git-upload-pack-request"
	lfsType        = "application/vnd.git-lfs+json; charset=utf-8"
	jsonType       = "application/json"
	lfsBatch       = "POST /r.git/info/lfs/objects/batch"
	bulkAudit      = "POST /mirror/-/npm/v1/security/advisories/bulk"
)

// isRead classifies a request, and checks its body if the result depends on that.
func isRead(requestLine, mediaType, encoding string, body []byte) bool {
	method, target, _ := strings.Cut(requestLine, " ")
	path, _, _ := strings.Cut(target, "?")
	header := http.Header{"Content-Type": {mediaType}}
	if encoding != "" {
		header.Set("Content-Encoding", encoding)
	}
	query := target[len(path):]
	read, check := reads.Classify(reads.Request{Method: method, Path: path, Query: query, Header: header, HasBody: len(body) > 0})
	return read || check != nil && check.Passes(body, header)
}

func TestClassify(t *testing.T) {
	for _, test := range []struct {
		requestLine, mediaType, body string
		want                         bool
	}{
		{"GET /a?b=c", "", "", true},
		{"HEAD /a/../b", "", "", true},
		{"GET /r.git/info/refs?service=git-upload-pack", "", "", true},
		{"GET /docs/git-receive-pack.html?from=git-receive-pack", "", "", true},
		{"POST /r.git/git-upload-pack", uploadPackType, "0000", true},
		{lfsBatch, lfsType, `{"operation": "download", "transfers": ["basic"], "objects": [{"oid": "a", "size": 1}]}`, true},
		{bulkAudit, jsonType, `{"@a/b": ["1.0.0"], "query": []}`, true},
		{"POST /-/npm/v1/security/audits/quick", jsonType, `{"name": "a", "requires": {}, "dependencies": {}}`, true},

		{"GET /a", "", "a body", false},
		{"GET /a?x=1&%5Fmethod=DELETE", "", "", false},
		{"WEBSOCKET /a", "", "", false},
		{"OPTIONS /a", "", "", false},
		{"PUT /@a%2fb", jsonType, "{}", false},
		{"POST /a", "", "", false},
		{"GET /r.git/info/refs?service=git-receive-pack", "", "", false},
		{"GET /r.git/info/%72efs/?bad=%&service=git-%52eceive-pack", "", "", false},
		{"GET /r.git/git-receive-pack", "", "", false},
		{"POST /r.git/git-receive-pack", uploadPackType, "0000", false},
		{"POST /r.git/git-receive-pack/../git-upload-pack", uploadPackType, "0000", false},
		{"POST /r.git/git-receive-pack%3F/git-upload-pack", uploadPackType, "0000", false},
		{"POST /r.git/git-receive-pack;/git-upload-pack", uploadPackType, "0000", false},
		{"POST /files/git-upload-pack?content=secret", uploadPackType, "0000", false},
		{"POST /files/git-upload-pack", jsonType, `{"content": "secret"}`, false},
		{"POST /files/git-upload-pack", uploadPackType + "; x=application/json", "{}", false},
		{lfsBatch, lfsType, `{"operation": "upload"}`, false},
		{lfsBatch, lfsType, `{"objects": []}`, false},
		{lfsBatch, lfsType, `{"operation": "upload", "operation": "download"}`, false},
		{lfsBatch, lfsType, `{"operation": "download", "Operation": "upload"}`, false},
		{lfsBatch, lfsType, `{"operation": "download"} {"operation": "upload"}`, false},
		{lfsBatch, lfsType, `{"operation": "download"`, false},
		{"POST /graphql/-/npm/v1/security/advisories/bulk", jsonType, `{"query": "mutation { publish }"}`, false},
		{"POST /graphql/-/npm/v1/security/audits", jsonType, `{"query": "mutation { publish }"}`, false},
		{bulkAudit, jsonType, `{"files": [{"content": "secret"}]}`, false},
	} {
		if got := isRead(test.requestLine, test.mediaType, "", []byte(test.body)); got != test.want {
			t.Errorf("%s with the body %q: got %t, want %t", test.requestLine, test.body, got, test.want)
		}
	}
}

func gzipped(text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.Bytes()
}

func TestBodyIsCheckedAfterDecompression(t *testing.T) {
	const audit = `{"a": ["1.0.0"]}`
	if !isRead(bulkAudit, jsonType, "gzip", gzipped(audit)) {
		t.Error("npm's compressed audit does not count as a read")
	}
	for _, test := range []struct {
		name, encoding string
		body           []byte
	}{
		{"an unknown encoding", "br", []byte(audit)},
		{"a second gzip member", "gzip", append(gzipped(audit), gzipped(audit)...)},
		{"data beyond the size limit", "gzip", gzipped(audit + strings.Repeat(" ", reads.MaxBody) + "hidden")},
	} {
		if isRead(bulkAudit, jsonType, test.encoding, test.body) {
			t.Errorf("a body with %s counts as a read", test.name)
		}
	}
}

func FuzzLFSReadRequiresDownload(f *testing.F) {
	f.Add([]byte(`{"operation":"download","objects":[]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if len(body) > 0 && isRead(lfsBatch, lfsType, "", body) && !bytes.Contains(body, []byte(`"download"`)) {
			t.Errorf("%q counts as a read", body)
		}
	})
}
