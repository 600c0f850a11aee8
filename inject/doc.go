// Package inject keeps real credentials out of a sandbox.
//
// [Load] or [Open] gives a [Credential] its [Source]. A session's [Keyring] pairs
// credentials with the random stand-ins that the sandbox holds instead. For a
// request to a credential's host, [Keyring.Check] refuses foreign keys and
// routes that are not listed, and otherwise returns the [Swap] that puts the
// real value on the request and masks it in the reply. It reads the source again
// when that is due, so a credential follows its user's own sign-in.
//
// What is known about each agent and its provider is data, in profiles.yaml.
//
// No function of this package returns a real value.
package inject
