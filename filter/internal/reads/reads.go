// Package reads distinguishes requests that only fetch data from those that may write. A READ rule
// allows only the first kind. Start reading at [Classify].
//
// A request that two servers could interpret differently does not count as a read.
package reads

import (
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// A Request is what is known about a request before its body has been read.
type Request struct {
	// Method is the method that rules match. It is not GET for a WebSocket handshake, or if a
	// header overrides the method.
	Method  string
	Path    string // as it will be sent
	Query   string // including the "?", or empty
	Header  http.Header
	HasBody bool
}

// A readOnlyPost is a POST route that clients need in order to download.
type readOnlyPost struct {
	pathSuffix string
	mediaType  string
	checkBody  BodyCheck // nil if the media type is specific enough
}

// readOnlyPosts are matched by the end of the path, because a Git host or a mirror adds its own
// prefix. A server may ignore that end and route by the prefix alone. Many routes would accept a
// JSON body, so such a body must also have the expected shape.
var readOnlyPosts = []readOnlyPost{
	{"/git-upload-pack", "application/x-git-upload-pack-request", nil},
	{"/objects/batch", "application/vnd.git-lfs+json", isLFSDownload},
	{"/-/npm/v1/security/advisories/bulk", "application/json", isBulkAudit},
	{"/-/npm/v1/security/audits/quick", "application/json", isTreeAudit},
	{"/-/npm/v1/security/audits", "application/json", isTreeAudit},
}

// Classify reports whether r is a read. If that depends on the body, it returns false and the
// check that the body must pass.
func Classify(r Request) (isRead bool, check BodyCheck) {
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		return !r.HasBody && !startsPush(r) && !overridesMethod(r.Query), nil
	case http.MethodPost:
		return classifyPost(r)
	}
	return false, nil
}

func classifyPost(r Request) (isRead bool, check BodyCheck) {
	i := slices.IndexFunc(readOnlyPosts, func(p readOnlyPost) bool { return strings.HasSuffix(r.Path, p.pathSuffix) })
	if i < 0 || r.Query != "" || hasAmbiguousSuffix(r.Path) {
		return false, nil
	}
	if !r.HasBody {
		return true, nil
	}
	post := readOnlyPosts[i]
	if !hasMediaType(r.Header, post.mediaType) {
		return false, nil
	}
	return post.checkBody == nil, post.checkBody
}

// startsPush reports whether r belongs to Git's receive-pack service. A request that merely has
// that name in a file name or an unrelated query does not.
func startsPush(r Request) bool {
	path := normalize(r.Path)
	if strings.HasSuffix(strings.TrimRight(path, "/"), "/git-receive-pack") {
		return true
	}
	return strings.Contains(path, "refs") && strings.Contains(normalize(r.Query), "receive-pack")
}

// overridesMethod reports whether query has the _method parameter, with which some web frameworks
// let a request replace its method.
func overridesMethod(query string) bool {
	query = normalize(query)
	return strings.Contains(query, "?_method=") || strings.Contains(query, "&_method=")
}

// hasAmbiguousSuffix reports whether some origin might not treat the end of path as part of the path.
func hasAmbiguousSuffix(path string) bool {
	return allowlist.IsAmbiguousPath(path) || strings.ContainsAny(normalize(path), ";?#%")
}

// normalize returns text as a lenient server might read it: in lower case, with valid
// percent-escapes decoded and invalid ones left alone.
func normalize(text string) string {
	if !strings.Contains(text, "%") {
		return strings.ToLower(text)
	}
	parts := strings.Split(text, "%")
	for i := 1; i < len(parts); i++ {
		parts[i] = "%" + parts[i]
		if decoded, err := url.PathUnescape(parts[i]); err == nil {
			parts[i] = decoded
		}
	}
	return strings.ToLower(strings.Join(parts, ""))
}

// hasMediaType reports whether header has exactly one Content-Type, which is want. The only
// parameter that it accepts is charset=utf-8.
func hasMediaType(header http.Header, want string) bool {
	values := header["Content-Type"]
	if len(values) != 1 {
		return false
	}
	mediaType, parameters, err := mime.ParseMediaType(values[0])
	if strings.EqualFold(parameters["charset"], "utf-8") {
		delete(parameters, "charset")
	}
	return err == nil && mediaType == want && len(parameters) == 0
}
