// Package inject keeps real credentials out of a sandbox. The sandbox holds a random stand-in, and a
// proxy replaces it by the real value on the requests that are allowed to carry it.
//
// A [Definition] says where a credential is read from and which routes get it. [Load] or [Open] turns
// the definition into a [Credential], which reads its [Source] again whenever the value may have
// changed. A session's [Keyring] pairs each of its credentials with a [StandIn], and
// [Keyring.Env] and [Keyring.Files] give those stand-ins to the sandbox.
//
// For each request that the keyring claims ([Keyring.ClaimsHost], [Keyring.HasRoute]), a proxy does this:
//
//	swap, err := keyring.Check(ctx, request) // refuses foreign keys and unlisted routes
//	...
//	swap.Apply(out) // puts the real value on the outgoing request
//	err = swap.Sign(out, body, backend) // or a signature, as for AWS
//	res, err := transport.RoundTrip(out)
//	...
//	err = swap.MaskReply(res) // hides the real value if the origin echoes it
//
// A request to a model can also make the provider fetch URLs and run tools. [Swap.ReadModelRequest]
// finds those before the request is sent, and [Swap.NewModelReply] counts the tokens of the reply.
// Package filter does all of the above for you.
//
// No function of this package returns a real value. What the package knows about each provider
// is data, in the folder profiles. To read the source, start with keyring.go and swap.go.
package inject
