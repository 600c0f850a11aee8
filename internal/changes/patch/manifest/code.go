package manifest

// These are the reasons that several kinds of file share.
const (
	runsAsCode       = "it runs at install or build time"
	runsAtBuild      = "runs at build time" // follows the name of a setting
	controlsInstalls = "it says how packages are installed, and from where"
)

// codeReader returns a reader for a file that is a program. The function normalize removes the parts that an
// ordinary edit changes, and any other difference needs consent.
func codeReader(normalize func(string) string) reader {
	return func(s *summary, text string) error {
		if text != "" {
			s.effects[effect{why: runsAsCode}] = normalize(text)
		}
		return nil
	}
}

// versionPattern allows at most three numbers, because four could be an IP address.
const versionPattern = `v?\d{1,8}\.\d{1,8}(?:\.\d{1,8})?(?:[.+-]?(?:a|b|rc|alpha|beta|dev|pre|post)[.-]?\d*)*`

var (
	versionConstraint = lazyRegexp(`[<>=!~]=?\s*[\d.*]+`)
	quotedVersion     = lazyRegexp(`"` + versionPattern + `"|'` + versionPattern + `'`)
)

// normalizeVersions replaces every quoted version number with the same one.
func normalizeVersions(text string) string { return quotedVersion().ReplaceAllString(text, `"0.0"`) }
