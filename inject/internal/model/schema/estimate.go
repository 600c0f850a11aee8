package schema

import "github.com/sandstile/sandstile/inject/internal/model"

const (
	// framingTokens is the most that a provider adds around the text of a request.
	framingTokens = 64
	// toolPromptTokens is the most that a provider adds to tell the model about its tools.
	toolPromptTokens = 8192
)

// An estimator guesses the input tokens of a request. It starts from the request's size, adds
// tokens for text that tokenises badly, and counts each image or file as a fixed amount.
type estimator struct {
	size        int // bytes read
	mediaBytes  int // bytes that must not be counted as text
	hasMedia    bool
	extraTokens int // tokens beyond what the size suggests
}

// A Payload describes a string that may turn out to be media once the type of its object is known.
type Payload struct {
	Size        int
	extraTokens int // the string's share of estimator.extraTokens
}

// RecordPayload saves the string as the Payload of the enclosing object.
func RecordPayload(w *Walker, parent *Object) error {
	parent.Payload = w.latest
	return nil
}

// RecordCiphertext handles a string that looks random, but that the provider decrypts to ordinary
// text. It is estimated by its size alone.
func RecordCiphertext(w *Walker, _ *Object) error {
	w.estimator.extraTokens -= w.latest.extraTokens
	return nil
}

func recordMedia(w *Walker, _ *Object) error {
	w.CountAsMedia(w.latest)
	return nil
}

// CountAsMedia estimates a payload as one image or file instead of as text.
func (w *Walker) CountAsMedia(p Payload) {
	e := &w.estimator
	e.hasMedia = true
	e.mediaBytes += max(0, p.Size-model.MediaTokens*model.BytesPerToken)
	e.extraTokens -= p.extraTokens
}

// addText accounts for a string or literal with the given decoded size and estimated tokens.
func (e *estimator) addText(size, tokens int) Payload {
	extra := max(0, tokens-(size+len(`""`))/model.BytesPerToken)
	e.extraTokens += extra
	return Payload{Size: size, extraTokens: extra}
}

// finish sets the estimate and the upper bound in r, once the whole request has been read.
func (e *estimator) finish(r *model.Request, escapeOverhead int) {
	textBytes := max(0, e.size-escapeOverhead-e.mediaBytes)
	r.Tokens = int64(textBytes/model.BytesPerToken + e.extraTokens)

	r.MaxTokens = int64(e.size) + framingTokens // No token is shorter than a byte.
	if len(r.Offered) > 0 {
		r.MaxTokens += toolPromptTokens
	}
	if e.hasMedia || len(r.Fetches) > 0 || len(r.Tools) > 0 {
		r.MaxTokens = max(r.MaxTokens, model.ContextWindow)
	}
}
