package allowlist

import (
	"regexp"
	"slices"
	"strings"
)

// WebSocket is the method by which a rule names a WebSocket handshake. On the wire, a handshake is a
// GET, but a rule for GET must not open a channel that the sandbox can write to.
const WebSocket = "WEBSOCKET"

// Read is the pseudo-method by which a rule names every request that only fetches, whatever its method
// is on the wire. [Query.Read] says whether a request is one of those.
const Read = "READ"

// tunnelKeyword starts a rule such as "TUNNEL example.com".
const tunnelKeyword = "TUNNEL"

var (
	methodSyntax  = regexp.MustCompile(`^[A-Z][A-Z-]{0,31}$`)
	commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", WebSocket}
	// actionWords are words that people put before a host without meaning a method. Accepting
	// "DENY example.com" as an allow for the method DENY would be dangerous.
	actionWords = []string{"ALLOW", "DENY", "BLOCK", "REJECT", "DROP", "ALL", "ANY"}
)

func isActionWord(word string) bool   { return slices.Contains(actionWords, word) }
func isCommonMethod(word string) bool { return slices.Contains(commonMethods, word) }
func isPseudoMethod(word string) bool { return word == Read || word == tunnelKeyword }

// isValidMethod reports whether word can be a method in a rule.
func isValidMethod(word string) bool { return methodSyntax.MatchString(word) && !isActionWord(word) }

func isUnknownMethod(word string) bool { return !isCommonMethod(word) && !isPseudoMethod(word) }

// methodsMatch reports whether a rule's comma-separated methods cover a request. An empty list covers
// every request. A sandbox cannot match Read by sending "READ" as its method.
func methodsMatch(methods, method string, isRead bool) bool {
	if methods == "" {
		return true
	}
	for listed := range strings.SplitSeq(methods, ",") {
		if listed == Read && isRead || listed != Read && listed == method {
			return true
		}
	}
	return false
}
