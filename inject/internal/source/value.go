package source

import "github.com/sandstile/sandstile/inject/internal/mask"

// MinSecretLength is the length below which a token is taken for a placeholder, such as "x". Once a
// real token has replaced a placeholder, masking the placeholder would only garble replies.
const MinSecretLength = 8

// A Value is the result of one successful read of a source. It never changes.
type Value struct {
	SignIn
	// Masker hides the token and the previous token, which a provider may still quote.
	Masker *mask.Masker

	previous Secret // zero if there is none
}

// newValue returns the value that follows old, which is nil after the first read.
func newValue(signIn SignIn, old *Value) *Value {
	v := &Value{SignIn: signIn}
	if old != nil && old.Token.equal(v.Token) {
		v.previous, v.Masker = old.previous, old.Masker
		return v
	}
	if old != nil {
		v.previous = old.Token
		// A placeholder, or a file that was read half written, must not displace a real token.
		halfWritten := old.Token.isTruncationOf(v.Token) && old.previous.Reveal() != ""
		if halfWritten || len(old.Token.Reveal()) < MinSecretLength {
			v.previous = old.previous
		}
	}
	v.Masker = mask.New(v.Token.Reveal(), v.previous.Reveal())
	return v
}
