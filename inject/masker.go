package inject

import (
	"errors"
	"io"
	"net/http"

	"github.com/sandstile/sandstile/inject/internal/mask"
)

// A Masker hides a secret that is no credential's, such as an upstream proxy's password, in the same
// way as a [Swap] hides a credential.
type Masker struct {
	masker *mask.Masker
}

// NewMasker returns a masker for secret.
func NewMasker(secret string) *Masker { return &Masker{mask.New(secret)} }

// MaskText returns text with the secret masked.
func (m *Masker) MaskText(text string) string { return m.masker.Text(text) }

// MaskHeader masks the secret in header.
func (m *Masker) MaskHeader(header http.Header) { m.masker.Header(header) }

// MaskBody replaces res.Body by a body that is decompressed and masked as it is read. If it fails,
// the body cannot be masked, and the caller must discard it.
func (m *Masker) MaskBody(res *http.Response) error {
	decoder, err := mask.Decompress(res)
	if err != nil {
		return err
	}
	res.Body = decodedBody{m.masker.Reader(decoder), decoder, res.Body}
	return nil
}

type decodedBody struct {
	io.Reader
	decoder, source io.Closer
}

func (b decodedBody) Close() error { return errors.Join(b.source.Close(), b.decoder.Close()) }
