// Package allowlist decides where a sandbox may connect. It uses neither the network nor the disk.
//
// [ParseTarget] turns the host and port that a sandbox asked for into a canonical [Target]. A [Guard]
// refuses reserved names and addresses, such as loopback and cloud metadata, whatever the rules say.
//
// A [Rule] allows or denies a set of targets. A [List] holds the rules that apply to all sessions, and
// each [Session] adds its own. A request that no rule decides can be held as pending until someone
// adds a rule for it:
//
//	verdict := session.Decide(query)
//	if !verdict.Decided() {
//		verdict, err = session.Await(ctx, query)
//	}
//
// The time that a decision takes depends on the host name and the path, and not on the number of
// rules. Only a rule with a * inside its path adds to it, and only while the path matches up to that *.
//
// To read the source, start with match.go for the order in which rules apply, with pattern.go for
// paths, and with guard.go and reserved.go for the addresses that are always refused.
package allowlist
