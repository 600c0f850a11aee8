package mask

import (
	"encoding/base64"
	"regexp"
	"strings"
)

// A secret may have parts that anyone can know. A run that starts there could be unrelated text. Worse, a
// sandbox that can have text echoed could append a guess to such a part and see whether it comes back
// masked, and so learn the secret one character at a time.

var (
	// publicPrefix matches the header and claims of a JWT, the structured start of an AWS session token or of
	// Google's access token, or words such as "sk-ant-api03-".
	publicPrefix = regexp.MustCompile(`^(?:[\w-]+\.eyJ[\w=-]*\.|IQoJb3JpZ2lu[\w+/]{240}|F[Qw]oGZXIvYXdz[\w+/]{24}|ya29\.(?:[a-z]\.)?[\w-]{12}|` +
		`(?:(?:[A-Z]?[a-z]+\d{0,2}|[A-Z]+\d{0,2}|\d+)[-_.:@ ]){0,4})`)
	// longTermBedrockKey is the base64 of a user's name, an account and a password of 60 characters.
	longTermBedrockKey = regexp.MustCompile(`^(ABSK[\w+/]+)[\w+/=]{76}$`)
	presignedSignature = regexp.MustCompile(`X-Amz-Signature=([0-9a-f]{64})`)
)

// shortTermBedrockPrefix is followed by the base64 of a presigned URL, in which the signature is the secret.
const shortTermBedrockPrefix = "bedrock-api-key-"

// randomPart returns the bounds of the part of secret that nobody can guess.
func randomPart(secret string) (start, end int) {
	if match := longTermBedrockKey.FindStringSubmatch(secret); match != nil {
		return len(match[1]), len(secret)
	}
	if encoded, ok := strings.CutPrefix(secret, shortTermBedrockPrefix); ok {
		url, _ := base64.StdEncoding.DecodeString(encoded)
		if match := presignedSignature.FindSubmatchIndex(url); match != nil {
			return len(shortTermBedrockPrefix) + match[2]*8/6, len(shortTermBedrockPrefix) + match[3]*8/6
		}
	}
	return len(publicPrefix.FindString(secret)), len(secret)
}
