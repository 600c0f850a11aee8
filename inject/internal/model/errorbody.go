package model

import (
	"encoding/json"
	"net/http"
)

// ErrorType returns the "type" that both providers put in the body of an error with that status.
func ErrorType(status int) string {
	switch status {
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusBadRequest:
		return "invalid_request_error"
	}
	return "api_error"
}

// QuoteJSON returns text as a JSON string.
func QuoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // Marshalling a string cannot fail.
	return string(quoted)
}
