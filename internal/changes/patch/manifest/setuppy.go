package manifest

import (
	"slices"
	"strings"
)

var (
	pythonToken = lazyRegexp(`(?s)[A-Za-z]{0,2}(?:"""(?:[^\\]|\\.)*?"""|'''(?:[^\\]|\\.)*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|#[^\n]*|\\\n|\n[ \t\f]*|[ \t\f]+|\w+|[=!<>:+-]=|.`)
	// simpleFString matches an f-string without nested quotes or comments that could make it end elsewhere than pythonToken assumes.
	simpleFString = lazyRegexp(`^(?:[^{}]|\{\{|\}\}|\{(?:[^{}'"#]|'[^'"{}]*'|"[^'"{}]*")*\})*$`)
	sourceCoding  = lazyRegexp(`\A(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*([\w.-]+)`)
	// dataVariable matches the names of variables that usually hold metadata.
	dataVariable = lazyRegexp(`(?i)^_*(?:\w*version|\w*require\w*|\w*deps|\w*dependencies|extras\w*|classifiers|description|author|email|keywords)_*$`)
	literalToken = lazyRegexp(`^(?:\d+|True|False|None|dict|OrderedDict|[\[\](){},:.])$`)
)

// metadataArguments are the arguments of setup() that run nothing.
var metadataArguments = strings.Fields(`name version description long_description long_description_content_type author author_email maintainer maintainer_email
	url download_url project_urls license license_files classifiers keywords platforms python_requires install_requires extras_require tests_require
	packages py_modules package_data include_package_data zip_safe entry_points`)

// normalizeSetupPy removes comments, docstrings, layout and the package's literal metadata from a setup.py. If it cannot
// be sure of reading the file as Python does, it removes only version numbers.
func normalizeSetupPy(text string) string {
	tokens, ok := pythonTokens(text)
	if !ok {
		return normalizeVersions(text)
	}
	// With exec or eval, even a docstring can be code.
	evaluatesStrings := slices.Contains(tokens, "exec") || slices.Contains(tokens, "eval")
	var code []string
	var openCalls []string // the token before each bracket that is still open
	for i := 0; i < len(tokens); i++ {
		token, previous := tokens[i], "\n"
		if i > 0 {
			previous = tokens[i-1]
		}
		startsStatement := isNewline(previous)
		if startsStatement && isStringLiteral(token) && isNewline(tokens[i+1]) && !evaluatesStrings {
			i++ // This skips a docstring with its newline.
			continue
		}

		isArgument := len(openCalls) > 0 && openCalls[len(openCalls)-1] == "setup" && slices.Contains(metadataArguments, token)
		isVariable := startsStatement && dataVariable().MatchString(token)
		if (isArgument || isVariable) && i+1 < len(tokens) && tokens[i+1] == "=" {
			mayHaveURL := strings.Contains(token, "url") || token == "long_description"
			if end := endOfLiteral(tokens, i+2, mayHaveURL); end > 0 && (isArgument || !isSuspiciousVersion(tokens[i:end])) {
				if isVariable {
					code = append(code, token)
				}
				if isArgument && end < len(tokens) && tokens[end] == "," {
					end++
				}
				i = end - 1
				continue
			}
		}

		switch {
		case isOpening(token):
			openCalls = append(openCalls, previous)
		case isClosing(token):
			openCalls = openCalls[:len(openCalls)-1]
			// Whether a trailing comma remains depends on which arguments were removed.
			if len(openCalls) == 0 && len(code) > 0 && code[len(code)-1] == "," {
				code = code[:len(code)-1]
			}
		}
		code = append(code, normalizeVersions(token))
	}
	return strings.Join(code, " ")
}

// isSuspiciousVersion reports whether an assignment gives a version variable characters that would
// have an effect in a shell command or a URL that is built from it.
func isSuspiciousVersion(assignment []string) bool {
	return strings.Contains(strings.ToLower(assignment[0]), "version") && strings.ContainsAny(strings.Join(assignment, ""), ";|&$`/<> ")
}

func isNewline(token string) bool { return token[0] == '\n' }

// isStringLiteral reports whether a token is a string that cannot contain code, unlike an f-string or a t-string.
func isStringLiteral(token string) bool {
	prefix, isString := stringPrefix(token)
	return isString && !strings.ContainsAny(prefix, "ft")
}

func isOpening(token string) bool { return token == "(" || token == "[" || token == "{" }

func isClosing(token string) bool { return token == ")" || token == "]" || token == "}" }

// stringPrefix returns the letters before a string's opening quote, in lower case.
func stringPrefix(token string) (prefix string, isString bool) {
	quote := strings.IndexAny(token, `"'`)
	return strings.ToLower(token[:max(quote, 0)]), quote >= 0 && token[0] != '#'
}

// pythonTokens splits Python source into tokens, without spaces and comments. Each statement starts with a token that
// has a newline and the indentation, and such a token also ends the list. It returns false if it may misread the source.
func pythonTokens(text string) (tokens []string, ok bool) {
	if coding := sourceCoding().FindStringSubmatch(text); coding != nil && !slices.Contains([]string{"utf-8", "utf8", "ascii"}, strings.ToLower(coding[1])) {
		return nil, false
	}
	depth := 0
	for _, token := range pythonToken().FindAllString("\n"+text+"\n", -1) {
		_, isString := stringPrefix(token)
		isUnclosedString := isString && len(token) == 1
		isComplexFString := isString && !isStringLiteral(token) && !simpleFString().MatchString(token)
		switch {
		case isUnclosedString, isComplexFString, isClosing(token) && depth == 0:
			return nil, false
		case token[0] == '#', token == "\\\n", strings.Trim(token, " \t\f") == "", isNewline(token) && depth > 0:
			continue
		case isNewline(token) && len(tokens) > 0 && isNewline(tokens[len(tokens)-1]):
			tokens = tokens[:len(tokens)-1] // The previous line was blank.
		case isOpening(token):
			depth++
		case isClosing(token):
			depth--
		}
		tokens = append(tokens, token)
	}
	return tokens, depth == 0 && isNewline(tokens[len(tokens)-1])
}

// endOfLiteral returns the index after the value that begins at start, or 0 if that value is more than literals.
// A requirement can name a host to fetch from, so a URL counts as a literal only if mayHaveURL is set.
func endOfLiteral(tokens []string, start int, mayHaveURL bool) int {
	depth, joined := 0, ""
	for i := start; i < len(tokens); i++ {
		token := tokens[i]
		switch {
		case depth == 0 && (token == "," || isNewline(token) || isClosing(token)):
			return i
		case isStringLiteral(token):
			// Python joins adjacent strings, and an escape can spell any character.
			prefix, _ := stringPrefix(token)
			joined += strings.Trim(token[len(prefix):], `"'`)
			looksLikeURL := strings.Contains(joined, "://") || strings.Contains(joined, "@") && strings.Contains(joined, ":")
			hasEscape := strings.Contains(strings.ReplaceAll(token, `\n`, ""), `\`)
			if !mayHaveURL && (looksLikeURL || hasEscape) {
				return 0
			}
			continue
		case !literalToken().MatchString(token):
			return 0
		case isOpening(token):
			depth++
		case isClosing(token):
			depth--
		}
		joined = ""
	}
	return 0
}
