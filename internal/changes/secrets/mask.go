package secrets

import "strings"

// shown returns how many bytes of a secret may be: enough for a prefix, and never over a fifth.
func shown(secret string) int { return min(len(secret)/5, 8) }

// hint returns the start of a secret, by which its owner can tell it from another.
func hint(secret string) string {
	if header, _, ok := strings.Cut(secret, "KEY-----"); ok && strings.HasPrefix(header, "-----BEGIN ") && len(header) < 40 {
		return strings.TrimPrefix(header, "-----") + "KEY…"
	}
	return strings.ToValidUTF8(strings.TrimSpace(secret[:shown(secret)]), "") + "…"
}

// Mask returns the text of a [Match] with stars for its secret. Lines and punctuation stay, and
// in a match of several lines the short words do too, so that no code can hide behind the stars.
func Mask(secret string) string {
	masked := []byte(secret)
	star := func(s span) {
		for i := s.start; i < s.end; i++ {
			if isAlphanumeric(rune(masked[i])) {
				masked[i] = '*'
			}
		}
	}
	if !strings.Contains(secret, "\n") && !hasKeyData(secret) || !strings.ContainsAny(secret, " \n") {
		star(span{shown(secret), len(secret)})
		return string(masked)
	}
	for run := range base64Runs(secret) {
		word := strings.Trim(secret[run.start:run.end], "-")
		if len(word) >= 16 || strings.HasPrefix(secret[run.end:], "=") {
			star(run)
		}
	}
	return string(masked)
}

// MaskAll is [Mask] for a match of a [Set], all of which is the secret. Only punctuation and spaces stay.
func MaskAll(secret string) string {
	masked := []byte(secret)
	for i, b := range masked {
		if isText := ' ' <= b && b <= '~' || strings.IndexByte("\x00\t\r\n", b) >= 0; !isText || isAlphanumeric(rune(b)) {
			masked[i] = '*'
		}
	}
	return string(masked)
}

// Redact replaces the known kinds of secret. The name of a file or a variable can hold one too.
func Redact(text string) string {
	return patterns().signedClaims.ReplaceAllLiteralString(redact(text, newSearch("", KnownKinds).find(text)), "[redacted]")
}

func redact(text string, all []found) string {
	var out strings.Builder
	done := 0
	for _, f := range all {
		out.WriteString(text[done:f.start] + "[redacted]")
		done = f.end
	}
	return out.String() + text[done:]
}
