package topology

import (
	"iter"
	"strings"
)

// lines yields the lines of a file that are not blank, without indentation, typography, or the '>' with which mail and chat quote.
func lines(name, text string) iter.Seq2[position, string] {
	return func(yield func(position, string) bool) {
		hasUnicode := !isASCII(text)
		at := position{file: &name}
		for line := range strings.Lines(text) {
			at.line++
			if hasUnicode {
				line = plainPunctuation(line)
			}
			line = strings.TrimSpace(line)
			for line != "" && (line[0] == '>' || isBlank(line[0])) {
				line = line[1:]
			}
			if line != "" && !yield(at, line) {
				return
			}
		}
	}
}

func isASCII(s string) bool {
	var all byte
	for i := range len(s) {
		all |= s[i]
	}
	return all < 0x80
}

// readLines passes each of a file's lines to read, and puts the line's position before an error.
func (b *builder) readLines(name, text string, read func(at position, line string) error) error {
	b.warnIfNotUTF8(name, text)
	for at, line := range lines(name, text) {
		if err := read(at, line); err != nil {
			return at.errorf("%w", err)
		}
	}
	return nil
}
