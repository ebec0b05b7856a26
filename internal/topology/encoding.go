package topology

import (
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// decodeText undoes what editors, terminals and Windows do to a text file,
// keeping its line numbers.
func decodeText(s string) (string, error) {
	switch {
	case strings.HasPrefix(s, "\x1f\x8b"), strings.HasPrefix(s, "PK\x03\x04"), strings.HasPrefix(s, "\xfd7zXZ"):
		return "", errors.New("the file is compressed; unpack it first")
	case strings.HasPrefix(s, "\xff\xfe"), len(s) >= 4 && s[0] != 0 && s[1] == 0 && s[3] == 0:
		s = decodeUTF16(s, binary.LittleEndian)
	case strings.HasPrefix(s, "\xfe\xff"), len(s) >= 4 && s[0] == 0 && s[1] != 0 && s[2] == 0:
		s = decodeUTF16(s, binary.BigEndian)
	}
	s = strings.TrimRight(strings.TrimPrefix(s, "\ufeff"), "\x00\x1a")
	if before, _, hasNUL := strings.Cut(s, "\x00"); hasNUL {
		return "", fmt.Errorf("line %d has a NUL byte, so the file is damaged or not text; "+
			"if it is ibnetdiscover's cache, save the output of ibnetdiscover --load-cache", 1+strings.Count(before, "\n"))
	}
	if strings.Contains(s, "\r") {
		s = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(s)
	}
	if strings.Contains(s, "\x1b") {
		s = regexp.MustCompile("\x1b(\\[[0-?]*[ -/]*[@-~]|\\][^\a\n]*\a)").ReplaceAllString(s, "")
	}
	if !utf8.ValidString(s) {
		s = repairLatin1(s)
	}
	return s, nil
}

func decodeUTF16(s string, order binary.ByteOrder) string {
	units := make([]uint16, len(s)/2)
	for i := range units {
		units[i] = order.Uint16([]byte{s[2*i], s[2*i+1]})
	}
	return string(utf16.Decode(units))
}

// repairLatin1 takes the bytes that are not UTF-8 for Latin-1.
func repairLatin1(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if size == 1 {
			r = rune(s[0])
		}
		out.WriteRune(r)
		s = s[size:]
	}
	return out.String()
}

// plainPunctuation undoes the typography of word processors and web pages. A
// line that still has straight quotes keeps its curly ones: they are in a
// description.
func plainPunctuation(line string) string {
	curlyAreQuotes := !strings.Contains(line, `"`)
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\ufeff' || r == '\u200b':
			return -1
		case r > unicode.MaxASCII && unicode.IsSpace(r):
			return ' '
		case curlyAreQuotes && (r == '“' || r == '”'):
			return '"'
		}
		return r
	}, line)
}

// maxDescription is the size of the NodeDescription attribute.
const maxDescription = 64

// cleanDescription returns a copy of s that fits NodeDescription and is safe
// to print. Like ibnetdiscover, it turns what is unprintable into spaces.
func cleanDescription(s string) string {
	s = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, s)
	if len(s) > maxDescription {
		s = strings.ToValidUTF8(s[:maxDescription], "")
	}
	return strings.Clone(s)
}
