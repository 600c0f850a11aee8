package model

import (
	"bytes"
	"context"
	"errors"
	"io"
	"mime/multipart"
	"regexp"
	"slices"
	"strings"
)

var (
	errFormSyntax = errors.New("it is not a plain multipart form")
	errFormField  = errors.New("its form has a field that may name a URL or a stored file; send those as JSON")

	// plainDisposition leaves two parsers no room to find different names.
	plainDisposition = regexp.MustCompile(`^form-data; name="([a-z_]{1,64})(?:\[\])?"(; filename="[^"\\;]+")?$`)
	referringField   = regexp.MustCompile(`^(images?|mask)$|url|file`)
)

// ReadForm is [ReadRequest] for the multipart form in which the Images API takes uploads.
// It accepts only files and plain settings, which make the provider reach for nothing.
func ReadForm(ctx context.Context, body io.Reader, boundary string) (Request, error) {
	turn := &turn{ctx: ctx}
	defer turn.end()
	sent := turn.meter(bodyReader{body})
	delimiters := &counter{text: []byte("--" + boundary)}
	src := io.TeeReader(sent, delimiters)

	request, parts, err := readParts(multipart.NewReader(src, boundary))
	if err == nil {
		_, _ = io.Copy(io.Discard, src) // the meter keeps any error
	}
	switch {
	case sent.err != nil:
		return Request{}, sent.err
	case err != nil:
		return Request{}, err
	case delimiters.count != parts+1: // a more lenient parser would find another part
		return Request{}, errFormSyntax
	}
	return request, nil
}

func readParts(form *multipart.Reader) (request Request, parts int, _ error) {
	request.MostTokens = ContextWindow
	for ; parts < maxKeys; parts++ {
		part, err := form.NextRawPart()
		if err == io.EOF { //nolint:errorlint // only io.EOF itself is a clean end
			return request, parts, nil
		} else if err != nil {
			return Request{}, 0, errFormSyntax
		}
		match := plainDisposition.FindStringSubmatch(strings.Join(part.Header.Values("Content-Disposition"), "\n"))
		if match == nil {
			return Request{}, 0, errFormSyntax
		}
		name, isFile := match[1], match[2] != ""
		if !isFile && referringField.MatchString(name) || isFile && !slices.Contains([]string{"image", "images", "mask"}, name) {
			return Request{}, 0, errFormField
		}
		start, _ := io.ReadAll(io.LimitReader(part, maxModel)) // an error comes again below
		rest, err := io.Copy(io.Discard, part)
		switch {
		case err != nil:
			return Request{}, 0, errFormSyntax
		case isFile:
			request.Tokens += mediaTokens
		default:
			request.Tokens += (int64(len(start)) + rest) / bytesPerToken
		}
		if name == "model" && isPrintable(start) {
			request.Model = modelName(start)
		}
	}
	return Request{}, 0, tooLarge(maxKeys, "fields in its form")
}

// A counter counts how often a text is in what is written to it.
type counter struct {
	text  []byte
	tail  []byte // too short to hold the text
	count int
}

func (c *counter) Write(p []byte) (int, error) {
	c.tail = append(c.tail, p...)
	c.count += bytes.Count(c.tail, c.text)
	c.tail = slices.Delete(c.tail, 0, max(0, len(c.tail)-len(c.text)+1))
	return len(p), nil
}
