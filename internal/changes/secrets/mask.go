package secrets

import "strings"

// Redacted is the text that replaces a secret in a message.
const Redacted = "[redacted]"

// visibleLength returns how many bytes of a secret may be shown. That is enough for a provider's prefix, but never more than a fifth.
func visibleLength(secret string) int { return min(len(secret)/5, 8) }

// hint returns the start of a secret, by which its owner can tell it from others.
func hint(secret string) string {
	if header, _, ok := strings.Cut(secret, "KEY-----"); ok && strings.HasPrefix(header, "-----BEGIN ") && len(header) < 40 {
		return strings.TrimPrefix(header, "-----") + "KEY…"
	}
	return strings.ToValidUTF8(strings.TrimSpace(secret[:visibleLength(secret)]), "") + "…"
}

// Mask replaces the secret in the text of a [Match] with stars, and keeps the text's length. Line breaks and punctuation
// stay visible. In a match of several lines or words the short words stay too, so that no code can hide behind the stars.
func Mask(secret string) string {
	masked := []byte(secret)
	mask := func(s span) {
		for i := s.start; i < s.end; i++ {
			if isAlphanumeric(rune(masked[i])) {
				masked[i] = '*'
			}
		}
	}
	mayHideCode := strings.Contains(secret, "\n") || strings.Contains(secret, " ") && hasKeyData(secret)
	if !mayHideCode {
		mask(span{visibleLength(secret), len(secret)})
		return string(masked)
	}
	for run := range base64Runs(secret) {
		isLong := len(strings.Trim(secret[run.start:run.end], "-")) >= 16
		isPadded := strings.HasPrefix(secret[run.end:], "=")
		if isLong || isPadded {
			mask(run)
		}
	}
	return string(masked)
}

// MaskAll is like [Mask] for a match of a [Set], all of which is known to be secret. Only ASCII punctuation and white space stay visible.
func MaskAll(secret string) string {
	masked := []byte(secret)
	for i, b := range masked {
		isASCIIText := ' ' <= b && b <= '~' || strings.IndexByte("\x00\t\r\n", b) >= 0
		if !isASCIIText || isAlphanumeric(rune(b)) {
			masked[i] = '*'
		}
	}
	return string(masked)
}

// Redact replaces the known kinds of secret, and all JSON web tokens, with [Redacted]. Use it for any text
// that goes into a message, since even the name of a file or a variable can contain a secret.
func Redact(text string) string {
	text = redactHits(text, newMatcher("", KnownKinds).find(text))
	return tokenPatterns().jwt.ReplaceAllLiteralString(text, Redacted)
}

func redactHits(text string, hits []hit) string {
	var out strings.Builder
	copied := 0
	for _, h := range hits {
		out.WriteString(text[copied:h.start] + Redacted)
		copied = h.end
	}
	return out.String() + text[copied:]
}
