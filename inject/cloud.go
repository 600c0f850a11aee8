package inject

import (
	"cmp"
	"fmt"
	"io"
	"net/http"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/aws"
	"github.com/sandstile/sandstile/inject/internal/google"
	"github.com/sandstile/sandstile/inject/internal/source"
)

// This file connects a profile to its cloud's own way of signing in, where a token is fetched and not read.

// A cloud names such a way.
type cloud string

const (
	// With awsCloud, a credential that has no source signs its requests with keys from AWS's chain.
	awsCloud cloud = "aws"
	// With googleCloud, a source may hold one of Google's JSON files, with which tokens are fetched.
	googleCloud cloud = "google"
)

// UnmarshalText refuses an unknown name.
func (c *cloud) UnmarshalText(name []byte) error {
	*c = cloud(name)
	if *c != awsCloud && *c != googleCloud {
		return fmt.Errorf("unknown cloud %q", name)
	}
	return nil
}

// signs reports whether a credential with this profile and source signs its requests.
func (p *profile) signs(s Source) bool {
	return p.Cloud == awsCloud && s.Env == "" && s.File == "" && len(s.Command) == 0
}

// addCloud lets parser fetch tokens, if d's profile and source call for that.
func (p *profile) addCloud(parser *source.Parser, d Definition) {
	switch {
	case p.signs(d.Source):
		parser.Fetch = aws.Chain(d.Region, d.Source.AWSProfile)
	case p.Cloud == googleCloud:
		parser.ReadKey = google.ReadKey
	}
}

func (c *Credential) signs() bool { return c.profile.signs(c.Source()) }

// SetTransport sets the proxy and the roots with which the credential fetches tokens from its cloud. Without
// it, the credential connects directly and trusts the system's roots. No request of a sandbox's uses it.
func (c *Credential) SetTransport(transport *http.Transport) {
	if !c.isMissing() {
		c.cache.SetTransport(transport)
	}
}

// FetchesTokens reports whether the credential's source is known to be in order, and to say how to get
// a token from a cloud. If such a credential is [Failed], the cloud has refused or could not be reached.
func (c *Credential) FetchesTokens() bool { return !c.isMissing() && c.cache.Fetches() }

// Sign completes [Swap.Apply] for a credential that signs its requests, and does nothing for any other.
// It must be the last step before out is sent. The body is a copy of out's. If backend is valid, the
// signature is for the request as that backend gets it.
func (s *Swap) Sign(out *http.Request, body io.Reader, backend allowlist.Backend) error {
	if s.credential == nil || !s.credential.signs() {
		return nil
	}
	host := out.Host
	if backend.IsValid() {
		host = backend.Authority()
	}
	path := backend.BasePath() + cmp.Or(out.URL.Opaque, out.URL.EscapedPath())
	return aws.Sign(out, host, path, body, s.value.SignIn, s.credential.definition.Region)
}

// reportStatus tells the credential how its provider has answered.
func (s *Swap) reportStatus(res *http.Response) {
	status := res.StatusCode
	if s.credential.signs() && aws.RejectsKeys(res) {
		status = http.StatusUnauthorized
	}
	s.credential.cache.ReportStatus(s.value, status)
}
