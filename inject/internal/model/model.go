// Package model reads what a sandbox and an AI provider say to each other.
// [ReadRequest] finds what a request makes the provider reach for, and a [Reply]
// finds what it cost. The package uses no network and decides nothing.
package model

// A Provider is a family of request and reply formats.
type Provider int

const (
	// Anthropic is the Messages API, with its token counts and batches.
	Anthropic Provider = iota + 1
	// OpenAI is the Responses API, over HTTP or a WebSocket, and Chat Completions.
	OpenAI
	// OpenAIMedia is the Images and Moderations APIs.
	OpenAIMedia
)

// bytesPerToken is the rule of thumb behind every estimate.
const bytesPerToken = 4
