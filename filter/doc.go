// Package filter is the proxy that a sandbox's traffic goes through.
//
// A [Filter] accepts CONNECT, plain HTTP, SOCKS5 and direct TLS. Every request goes through the
// same steps:
//
//  1. Identify its session, by the proxy password ([Sessions]) or by its listener.
//  2. Parse its target once, into a canonical host and port.
//  3. Refuse a reserved address or name.
//  4. Decide by the session's rules, and hold an unknown host until a person decides.
//  5. Check a credential's route and, for a model request, its body and the token budget.
//  6. Record it ([Recorder]) before anything leaves.
//  7. Resolve the name, drop reserved addresses, and dial one of the others.
//  8. Relay a tunnel, or forward the HTTP request with the real credential in place of the stand-in.
//
// The package keeps no state on disk. The example shows all that a program needs to embed it.
// A program with credentials should also discard the output of the standard logger, because
// net/http quotes an origin's stray bytes there.
//
// To read the source, start with pipeline.go, and see docs/architecture.md for a map.
package filter
