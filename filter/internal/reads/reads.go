// Package reads tells the requests that only fetch from those that may write. A READ rule
// covers the first kind.
//
// Whatever two readers could understand differently is not a read.
package reads

import (
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// A Request is what can be known before a request's body has been read.
type Request struct {
	// Method is what rules call it, which is not GET for a WebSocket or an overridden method.
	Method  string
	Path    string // as it will be sent
	Query   string // with its "?", or empty
	Header  http.Header
	HasBody bool
}

// A post is a kind of POST that read-only clients need.
type post struct {
	pathEnd   string
	mediaType string
	body      BodyCheck // nil if the media type says enough
}

// posts are found by the end of their path, since a forge or a mirror puts its own start
// before that. A server may ignore such an end and act on the start alone. So a JSON body,
// which many routes would accept, must also have the right form.
var posts = []post{
	{"/git-upload-pack", "application/x-git-upload-pack-request", nil},
	{"/objects/batch", "application/vnd.git-lfs+json", isLFSDownload},
	{"/-/npm/v1/security/advisories/bulk", "application/json", isBulkAudit},
	{"/-/npm/v1/security/audits/quick", "application/json", isTreeAudit},
	{"/-/npm/v1/security/audits", "application/json", isTreeAudit},
}

// Classify reports whether r is a read. If that depends on its body, it returns false and
// the check for that.
func Classify(r Request) (isRead bool, check BodyCheck) {
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		return !r.HasBody && !startsPush(r) && !overridesMethod(r.Query), nil
	case http.MethodPost:
		i := slices.IndexFunc(posts, func(p post) bool { return strings.HasSuffix(r.Path, p.pathEnd) })
		switch {
		case i < 0 || r.Query != "" || !isPlainPath(r.Path):
		case !r.HasBody:
			return true, nil
		case hasMediaType(r.Header, posts[i].mediaType):
			return posts[i].body == nil, posts[i].body
		}
	}
	return false, nil
}

// startsPush reports whether r is a part of git's receive-pack. That service may be named
// in a link or a file's name too, which is only a read.
func startsPush(r Request) bool {
	path := loosely(r.Path)
	return strings.HasSuffix(strings.TrimRight(path, "/"), "/git-receive-pack") ||
		strings.Contains(path, "refs") && strings.Contains(loosely(r.Query), "receive-pack")
}

// overridesMethod finds the parameter with which web frameworks let one method stand for another.
func overridesMethod(query string) bool {
	query = loosely(query)
	return strings.Contains(query, "?_method=") || strings.Contains(query, "&_method=")
}

// isPlainPath reports whether every origin takes the end of path for a part of it.
func isPlainPath(path string) bool {
	return !allowlist.IsAmbiguousPath(path) && !strings.ContainsAny(loosely(path), ";?#%")
}

// loosely returns text in lower case, with its valid escapes decoded.
func loosely(text string) string {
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
