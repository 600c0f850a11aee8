// Package testcloud has the parts of AWS's and Google's servers that mocks of Bedrock and Vertex need. They
// follow the protocols' specifications, and share no code with the SDKs that the product uses.
package testcloud

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// StreamType is the Content-Type of a reply in frames.
const StreamType = "application/vnd.amazon.eventstream"

// AWSKeys are temporary keys for AWS.
type AWSKeys struct{ ID, Secret, SessionToken string }

// File returns the keys as a profile in AWS's file of credentials.
func (k AWSKeys) File(profile string) string {
	return fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\naws_session_token = %s\n", profile, k.ID, k.Secret, k.SessionToken)
}

var (
	signedHeaders = regexp.MustCompile(`SignedHeaders=([^,]*),`)
	reservedByte  = regexp.MustCompile(`[^\w.~/-]`)
)

// Verify checks a request's Signature Version 4 for Bedrock. Like AWS, it quotes the canonical request in its error.
func (k AWSKeys) Verify(r *http.Request, body, region string) error {
	date := r.Header.Get("X-Amz-Date")
	signedAt, err := time.Parse("20060102T150405Z", date)
	match := signedHeaders.FindStringSubmatch(r.Header.Get("Authorization"))
	if err != nil || time.Since(signedAt).Abs() > 5*time.Minute || match == nil || r.Header.Get("X-Amz-Security-Token") != k.SessionToken {
		return fmt.Errorf("the date, the signature or the session token is missing or wrong: %v", r.Header)
	}
	names := strings.Split(match[1], ";")
	header := r.Header.Clone()
	header.Set("Host", r.Host)
	for name := range header {
		if (name == "Host" || strings.HasPrefix(name, "X-Amz-")) && !slices.Contains(names, strings.ToLower(name)) {
			return fmt.Errorf("%s must be signed", name)
		}
	}

	path, _, _ := strings.Cut(r.RequestURI, "?")
	path = reservedByte.ReplaceAllStringFunc(path, func(b string) string { return fmt.Sprintf("%%%X", b) })
	lines := []string{r.Method, path, strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	for _, name := range names {
		lines = append(lines, name+":"+strings.Join(strings.Fields(strings.Join(header.Values(name), ",")), " "))
	}
	canonical := fmt.Sprintf("%s\n\n%s\n%x", strings.Join(lines, "\n"), match[1], sha256.Sum256([]byte(body)))

	scope := date[:8] + "/" + region + "/bedrock/aws4_request"
	signature := []byte("AWS4" + k.Secret)
	for _, text := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, scope, sha256.Sum256([]byte(canonical)))) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(text))
		signature = mac.Sum(nil)
	}
	if r.Header.Get("Authorization") != fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x", k.ID, scope, match[1], signature) {
		return fmt.Errorf("the signature %s does not match; the canonical request should have been %q", r.Header.Get("Authorization"), canonical)
	}
	return nil
}

// EventFrame returns the frame in which Bedrock streams one event of the Messages API.
func EventFrame(event string) []byte {
	payload := `{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(event)) + `","p":"abcdefgh"}`
	return frame(payload, ":event-type", "chunk", ":content-type", "application/json", ":message-type", "event")
}

// ExceptionFrame returns the frame with which Bedrock ends a stream that has failed.
func ExceptionFrame(message string) []byte {
	return frame(fmt.Sprintf(`{"message":%q}`, message), ":exception-type", "throttlingException", ":message-type", "exception")
}

func frame(payload string, namesAndValues ...string) []byte {
	const stringType, overhead = 7, 16
	var headers []byte
	for pair := range slices.Chunk(namesAndValues, 2) {
		headers = append(append(append(headers, byte(len(pair[0]))), pair[0]...), stringType)
		headers = append(binary.BigEndian.AppendUint16(headers, uint16(len(pair[1]))), pair[1]...)
	}
	data := binary.BigEndian.AppendUint32(nil, uint32(overhead+len(headers)+len(payload)))
	data = binary.BigEndian.AppendUint32(data, uint32(len(headers)))
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	data = append(append(data, headers...), payload...)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}
