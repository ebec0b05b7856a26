package harness

import (
	"os"
	"path/filepath"
	"regexp"
)

// CodeUnder returns the first fenced block of code after a heading. The page is named from the repository's top.
func CodeUnder(t T, page, heading string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), page))
	check(t, err)
	match := regexp.MustCompile("(?ms)^#+ " + regexp.QuoteMeta(heading) + "\n.*?```\\w+\n(.*?)```").FindSubmatch(text)
	if match == nil {
		t.Fatalf("%s has no code under %q", page, heading)
	}
	return string(match[1])
}
