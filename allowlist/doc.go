// Package allowlist decides where a sandbox may connect. It uses neither the
// network nor the disk.
//
// [ParseTarget] turns what a sandbox asked for into a canonical [Target]. A
// [Guard] refuses reserved names and addresses, whatever the rules say. A
// [List] holds the rules that apply always, and each of its sessions adds its
// own:
//
//	verdict := session.Decide(query)
//	if !verdict.Decided() {
//		verdict, err = session.Await(ctx, query) // pending until someone adds a rule
//	}
//
// The time that a decision takes depends on the number of labels in the name,
// not on the number of rules.
package allowlist
