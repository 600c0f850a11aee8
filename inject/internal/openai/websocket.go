package openai

import "strings"

// IsControlMessage reports whether a client's WebSocket message of this type concerns a response
// that is already under way, and so gets no response of its own.
func IsControlMessage(messageType string) bool {
	return strings.HasPrefix(messageType, "response.") && messageType != "response.create"
}

// IsCancelMessage reports whether a client's WebSocket message of this type only stops a response.
func IsCancelMessage(messageType string) bool {
	return messageType == "response.cancel" || messageType == "response.interrupt"
}
