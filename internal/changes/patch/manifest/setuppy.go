package manifest

import (
	"slices"
	"strings"
)

var (
	pythonToken = lazily(`(?s)[A-Za-z]{0,2}(?:"""(?:[^\\]|\\.)*?"""|'''(?:[^\\]|\\.)*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|#[^\n]*|\\\n|\n[ \t\f]*|[ \t\f]+|\w+|[=!<>:+-]=|.`)
	// plainFormat is an f-string that surely ends where pythonToken takes it to.
	plainFormat   = lazily(`^(?:[^{}]|\{\{|\}\}|\{(?:[^{}'"#]|'[^'"{}]*'|"[^'"{}]*")*\})*$`)
	sourceCoding  = lazily(`\A(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*([\w.-]+)`)
	dataVariable  = lazily(`(?i)^_*(?:\w*version|\w*require\w*|\w*deps|\w*dependencies|extras\w*|classifiers|description|author|email|keywords)_*$`)
	plainConstant = lazily(`^(?:\d+|True|False|None|dict|OrderedDict|[\[\](){},:.])$`)
)

// describing are the arguments of setup() that run nothing.
var describing = strings.Fields(`name version description long_description long_description_content_type author author_email maintainer maintainer_email
	url download_url project_urls license license_files classifiers keywords platforms python_requires install_requires extras_require tests_require
	packages py_modules package_data include_package_data zip_safe entry_points`)

// setupPyCode returns a setup.py without comments, layout, and the plain data that describes
// the package. Where it cannot be sure of reading it as Python does, it drops only version numbers.
func setupPyCode(text string) string {
	tokens, ok := pythonTokens(text)
	if !ok {
		return withoutVersions(text)
	}
	evaluates := slices.Contains(tokens, "exec") || slices.Contains(tokens, "eval")
	var kept, calls []string // calls has the token before each open bracket
	for i := 0; i < len(tokens); i++ {
		previous := "\n"
		if i > 0 {
			previous = tokens[i-1]
		}
		isArgument := len(calls) > 0 && calls[len(calls)-1] == "setup" && slices.Contains(describing, tokens[i])
		if prefix, isString := stringPrefix(tokens[i]); isString && !strings.ContainsAny(prefix, "ft") && previous[0] == '\n' && tokens[i+1][0] == '\n' && !evaluates {
			i++ // past a docstring
			continue
		}
		isVariable := previous[0] == '\n' && dataVariable().MatchString(tokens[i])
		if (isArgument || isVariable) && i+1 < len(tokens) && tokens[i+1] == "=" {
			if end := endOfData(tokens, i+2, strings.Contains(tokens[i], "url") || tokens[i] == "long_description"); end > 0 && (isArgument || !isOddVersion(tokens[i:end])) {
				if isVariable {
					kept = append(kept, tokens[i])
				}
				if i = end - 1; isArgument && end < len(tokens) && tokens[end] == "," {
					i++
				}
				continue
			}
		}
		switch t := tokens[i]; {
		case isOpening(t):
			calls = append(calls, previous)
		case isClosing(t):
			if calls = calls[:len(calls)-1]; len(kept) > 0 && kept[len(kept)-1] == "," && len(calls) == 0 {
				kept = kept[:len(kept)-1]
			}
		}
		kept = append(kept, withoutVersions(tokens[i]))
	}
	return strings.Join(kept, " ")
}

// isOddVersion reports whether an assignment gives a version what could act in a command or an address that is made of it.
func isOddVersion(assignment []string) bool {
	return strings.Contains(strings.ToLower(assignment[0]), "version") && strings.ContainsAny(strings.Join(assignment, ""), ";|&$`/<> ")
}

func isOpening(token string) bool { return token == "(" || token == "[" || token == "{" }

func isClosing(token string) bool { return token == ")" || token == "]" || token == "}" }

// stringPrefix returns the letters before a string's quote.
func stringPrefix(token string) (prefix string, isString bool) {
	quote := strings.IndexAny(token, `"'`)
	return strings.ToLower(token[:max(quote, 0)]), quote >= 0 && token[0] != '#'
}

// pythonTokens leaves out spaces and comments. A statement starts with a line end and its indentation.
func pythonTokens(text string) (tokens []string, ok bool) {
	if coding := sourceCoding().FindStringSubmatch(text); coding != nil && !slices.Contains([]string{"utf-8", "utf8", "ascii"}, strings.ToLower(coding[1])) {
		return nil, false
	}
	depth := 0
	for _, t := range pythonToken().FindAllString("\n"+text+"\n", -1) {
		prefix, isString := stringPrefix(t)
		switch {
		case isString && (len(t) == 1 || strings.ContainsAny(prefix, "ft") && !plainFormat().MatchString(t)), isClosing(t) && depth == 0:
			return nil, false
		case t[0] == '#', t == "\\\n", strings.Trim(t, " \t\f") == "", t[0] == '\n' && depth > 0:
			continue
		case t[0] == '\n' && len(tokens) > 0 && tokens[len(tokens)-1][0] == '\n':
			tokens = tokens[:len(tokens)-1]
		case isOpening(t):
			depth++
		case isClosing(t):
			depth--
		}
		tokens = append(tokens, t)
	}
	return tokens, depth == 0 && tokens[len(tokens)-1][0] == '\n'
}

// endOfData returns where the value at start ends, or 0 if it is more than literals. A requirement
// can name a host, so an address counts as data only in a link.
func endOfData(tokens []string, start int, isLink bool) int {
	depth, spelt := 0, ""
	for i := start; i < len(tokens); i++ {
		t := tokens[i]
		prefix, isString := stringPrefix(t)
		switch {
		case depth == 0 && (t == "," || t[0] == '\n' || isClosing(t)):
			return i
		case isString && !strings.ContainsAny(prefix, "ft"):
			// Python joins strings that follow each other, and an escape can spell anything.
			spelt += strings.Trim(t[len(prefix):], `"'`)
			if !isLink && (strings.Contains(spelt, "@") && strings.Contains(spelt, ":") || strings.Contains(spelt, "://") || strings.Contains(strings.ReplaceAll(t, `\n`, ""), `\`)) {
				return 0
			}
			continue
		case !plainConstant().MatchString(t):
			return 0
		case isOpening(t):
			depth++
		case isClosing(t):
			depth--
		}
		spelt = ""
	}
	return 0
}
