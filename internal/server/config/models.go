package config

import "github.com/sandstile/sandstile/inject"

// modelsReader returns a reader for the patterns of the allowed models. A key with no value is an error,
// so that commenting out the last pattern does not allow every model.
func modelsReader(patterns *[]string) reader {
	return func(v value) error {
		*patterns = []string{}
		if err := oneOrList(appendScalar(patterns, parseString))(v); err != nil {
			return err
		}
		if _, err := inject.ParseModelPatterns(*patterns); err != nil {
			return v.errorf("%v", err)
		}
		return nil
	}
}
