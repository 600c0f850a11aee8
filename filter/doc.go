// Package filter is the proxy that a sandbox's traffic goes through.
//
// A [Filter] accepts CONNECT, plain HTTP, SOCKS5 and direct TLS. Every request takes
// the same way:
//
//  1. Identify its session by the proxy password ([Sessions]), or by its listener.
//  2. Parse the target once into canonical form.
//  3. Refuse a reserved address or name.
//  4. Decide by the session's rules, holding an unknown host for a decision.
//  5. Record it ([Recorder]) before anything leaves.
//  6. Resolve the name and drop reserved answers.
//  7. Dial what is left.
//  8. Carry it: through a tunnel, as parsed HTTP, or intercepted so that a
//     stand-in can be swapped for the real credential.
//
// The package keeps no state on disk. The example shows all that a program
// needs to embed it. A program with credentials should also discard the output
// of the standard logger, to which net/http quotes an origin's stray bytes.
package filter
