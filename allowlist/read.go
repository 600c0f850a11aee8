package allowlist

import "slices"

// Read stands among a rule's methods for every request that only fetches, whatever its
// method is on the wire. [Query.Read] says whether a request is one.
const Read = "READ"

// allReads is the set of a rule like "READ example.com".
var allReads = requestSet{methods: Read, path: "/", prefix: true}

// Reads returns the rule that covers only the reads on r's hosts, ports and path. A tool's
// rule stays as it is.
func (r Rule) Reads() Rule {
	switch {
	case r.tool != "":
	case r.HasPath():
		r.requests.methods = Read
	default:
		r.requests, r.tunnel = allReads, false
	}
	return r
}

// CoversAllReads reports whether r is a rule like "READ example.com", with no path and
// no other method.
func (r Rule) CoversAllReads() bool { return r.requests == allReads }

// HasRead reports whether [Read] is among r's methods.
func (r Rule) HasRead() bool { return slices.Contains(r.Methods(), Read) }
