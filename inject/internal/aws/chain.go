// Package aws gets keys from the AWS SDK's chain of credentials (chain.go), and signs requests to Bedrock
// with them (sign.go).
package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go/logging"

	"github.com/sandstile/sandstile/inject/internal/source"
)

// Chain returns a fetcher that looks for keys where AWS's own tools do. An empty profile leaves the choice
// to AWS_PROFILE. Each fetch reads the SDK's files anew, so it sees the result of `aws sso login`.
func Chain(region, profile string) source.Fetcher {
	return func(ctx context.Context, transport *http.Transport) (source.Fetched, error) {
		loaded, err := config.LoadDefaultConfig(ctx,
			config.WithRegion(region), config.WithSharedConfigProfile(profile),
			config.WithHTTPClient(newClient(transport)), config.WithLogger(logging.Nop{}))
		if err != nil {
			return source.Fetched{}, explain(err)
		}
		keys, err := loaded.Credentials.Retrieve(ctx)
		if err != nil {
			return source.Fetched{}, explain(err)
		}
		fetched := source.Fetched{Token: keys.SecretAccessKey, KeyID: keys.AccessKeyID, SessionToken: keys.SessionToken}
		if keys.CanExpire {
			fetched.Expires = keys.Expires
		}
		return fetched, nil
	}
}

// newClient returns the SDK's own kind of client, to which it can add AWS_CA_BUNDLE, and the short time
// limits for instance metadata.
func newClient(transport *http.Transport) *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy, t.DisableKeepAlives = transport.Proxy, true
		if c := transport.TLSClientConfig; c != nil && c.RootCAs != nil {
			t.TLSClientConfig.RootCAs = c.RootCAs.Clone()
		}
	})
}

func explain(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // Its text may quote what the program printed.
		return errors.New("gave no keys, because credential_process failed or printed something else; run it yourself to see its output")
	}
	if _, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return errors.New("gave no keys, because AWS's files have no such profile; `aws configure list-profiles` lists them")
	}
	if strings.Contains(err.Error(), "no EC2 IMDS role found") { // That is the chain's last link, and it has no type of error.
		return errors.New("gave no keys: run `aws configure` or `aws sso login`, name a profile in aws_profile, or give a Bedrock API key in env, file or command")
	}
	return fmt.Errorf("gave no keys: %+.400q; if a sign-in has expired, run `aws sso login`", err.Error())
}
