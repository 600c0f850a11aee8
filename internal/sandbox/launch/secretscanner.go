package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/sandbox/verify"
)

// A secretScanner collects findings from the texts and files that [Launcher.FindSecrets] gives it.
// Its methods fail on a real credential.
type secretScanner struct {
	findCredential secrets.CredentialFinder
	accepted       []secrets.Digest
	namedFiles     map[string]bool // files that --copy or a service names, and not by their folder
	findings       []SecretFinding
}

func stringSection(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

// scanText scans a short text that is not a file, such as a variable.
func (s *secretScanner) scanText(ctx context.Context, place, text string) error {
	for match, err := range secrets.Search(ctx, "", strings.NewReader(text), secrets.KnownKinds) {
		if err != nil {
			return err
		}
		s.add(place, match)
	}
	return s.refuseCredentials(ctx, place, stringSection(text))
}

// scanFile scans a file under root. The place of a finding is prefix followed by name.
func (s *secretScanner) scanFile(ctx context.Context, root *os.Root, prefix, name string) error {
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil // What cannot be found, or is a link, is not copied as a file either.
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return s.scanContent(ctx, prefix, name, io.NewSectionReader(file, 0, info.Size()))
}

// scanContent scans a file's content. It asks serve about real credentials only if the file is
// likely to have one, because --copy can name a great many files.
func (s *secretScanner) scanContent(ctx context.Context, prefix, name string, content *io.SectionReader) error {
	place := prefix + name
	matched, err := s.addMatches(ctx, place, name, content)
	if err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	if matched || oftenHoldsSecrets(name) || s.namedFiles[name] {
		return s.refuseCredentials(ctx, place, content)
	}
	return nil
}

// addMatches adds what looks like a secret in a file. It reports whether the content had any
// match, including one that the user has accepted.
func (s *secretScanner) addMatches(ctx context.Context, place, name string, content *io.SectionReader) (matched bool, err error) {
	if verify.IsAdminTokenFile(name) && content.Size() > 0 {
		if err := s.addWholeFile(place, secrets.Match{Kind: secrets.AdminToken}, content); err != nil {
			return false, err
		}
	}
	for match, err := range secrets.Search(ctx, name, content, secrets.KnownKinds) {
		if err != nil {
			return false, err
		}
		matched = true
		if match.Line > 0 {
			s.add(fmt.Sprint(place, ":", match.Line), match)
		} else if err := s.addWholeFile(place, match, content); err != nil {
			return false, err
		}
	}
	return matched, nil
}

// addWholeFile adds a match for a file that is a secret as a whole, such as a key store.
func (s *secretScanner) addWholeFile(place string, match secrets.Match, content *io.SectionReader) error {
	digest, err := secrets.DigestOfFile(io.NewSectionReader(content, 0, content.Size()))
	if err != nil {
		return err
	}
	match.Digest = digest
	s.add(place, match)
	return nil
}

func (s *secretScanner) add(place string, match secrets.Match) {
	if !slices.Contains(s.accepted, match.Digest) {
		s.findings = append(s.findings, SecretFinding{secrets.Redact(place), match})
	}
}

// refuseCredentials fails if content has one of serve's real credentials.
func (s *secretScanner) refuseCredentials(ctx context.Context, place string, content *io.SectionReader) error {
	credential, err := s.findCredential.Search(ctx, io.NewSectionReader(content, 0, content.Size()))
	if err != nil || credential == "" {
		return err
	}
	return fmt.Errorf("%s holds %s, which a sandbox must not have", secrets.Redact(place), credential)
}
