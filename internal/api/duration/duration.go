// Package duration parses and formats the durations in the admin API, the configuration
// and the commands' flags. The syntax is that of [time.ParseDuration] plus the unit "d" for
// days. Start with [Parse].
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is the length of the unit "d".
const Day = 24 * time.Hour

// A Duration is a length of time that is never negative. Its text form looks like
// "30s", "1h30m" or "7d".
type Duration time.Duration

// Parse parses a duration. If the text includes days, they must come first.
func Parse(s string) (Duration, error) {
	invalid := fmt.Errorf("%+.40q is no duration: write a number and a unit, like 30s, 15m, 12h or 7d", s)
	days, rest, hasDays := strings.Cut(strings.TrimSpace(s), "d")
	if !hasDays {
		days, rest = "0", days
	} else if rest == "" {
		rest = "0"
	}
	if days == "" || strings.Trim(days, "0123456789.") != "" || strings.HasPrefix(rest, "-") {
		return 0, invalid
	}
	daysAsHours, err := time.ParseDuration(days + "h")
	if err != nil {
		return 0, invalid
	}
	d, err := time.ParseDuration(rest)
	if err != nil || daysAsHours > (math.MaxInt64-d)/24 {
		return 0, invalid
	}
	return Duration(24*daysAsHours + d), nil
}

var bareMinutes = regexp.MustCompile(`^\+?([0-9]{1,3}(?:\.[0-9]{1,4})?)[mM]$`)

// ParseAge parses the age at which data is deleted. Unlike [Parse], it rejects a bare number
// of minutes such as 6m, because a user who meant months would lose data.
func ParseAge(s string) (Duration, error) {
	if match := bareMinutes.FindStringSubmatch(strings.TrimSpace(s)); match != nil {
		const daysInAMonth = 30
		if months, _ := strconv.ParseFloat(match[1], 64); months > 0 {
			return 0, fmt.Errorf("%+.40q is ambiguous: write %sm0s for minutes, or %.0fd for months", s, match[1], math.Ceil(months*daysInAMonth))
		}
	}
	return Parse(s)
}

// String formats d in days if it is a whole number of days, and otherwise like a
// [time.Duration] without trailing zero units.
func (d Duration) String() string {
	if days := time.Duration(d) / Day; days > 0 && time.Duration(d)%Day == 0 {
		return fmt.Sprintf("%dd", int64(days))
	}
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = Parse(string(text))
	return err
}
