// Package secrets finds secrets in text. No function in it returns a secret.
//
// There are two kinds of search. The first recognises secrets by their appearance, and is the place to start reading:
// [FindToken] knows the AI and GitHub tokens that stand-ins replace, and [Search] also knows private keys and the keys
// of many other providers. Neither mistakes an obvious placeholder for a secret.
//
// The second looks for particular values. A [Set] finds the secrets that the user has let into a sandbox,
// by their digests. A [CredentialFinder] finds the real credentials, by asking the server that holds them.
package secrets
