// Package baselines holds text files that list what users rely on, one fact on each line. A test
// fails when a listed fact disappears, and when a new fact is not listed yet. Running that test with
// UPDATE_BASELINES=1 adds the new facts. A line is removed only by hand, together with an entry
// in CHANGELOG.md.
//
//	go-api.txt    the exported Go API, checked by the test in this package
//	commands.txt  the commands and their flags
//	openapi.txt   the admin API's OpenAPI document
//	metrics.txt   the Prometheus metrics and their labels
//
// The tests for the last three files are next to the code that they describe.
package baselines
