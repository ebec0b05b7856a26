package topology

import (
	"fmt"
	"strconv"
	"strings"
)

// expandHostlist returns the names in one of Slurm's hostlist expressions, such as login,rack[1-2]n[01-08,12].
// It stops with errTooMany once there are more than limit.
func expandHostlist(list string, limit int) ([]string, error) {
	var names []string
	for list != "" {
		stems, rest, err := expandFirstName(list, limit-len(names))
		if err != nil {
			return nil, err
		}
		names = append(names, stems...)
		list = strings.TrimLeft(rest, hostlistSeparators)
	}
	return names, nil
}

const hostlistSeparators = ", \t"

// expandFirstName expands a list up to its first separator outside brackets.
func expandFirstName(list string, limit int) (names []string, rest string, err error) {
	names, rest = []string{""}, list
	for rest != "" && !strings.Contains(hostlistSeparators, rest[:1]) {
		var parts []string
		end := strings.IndexAny(rest, "[]"+hostlistSeparators)
		switch {
		case end < 0:
			parts, rest = []string{rest}, ""
		case end > 0:
			parts, rest = []string{rest[:end]}, rest[end:]
		default:
			ranges, after, isClosed := strings.Cut(rest[1:], "]")
			if rest[0] != '[' || !isClosed {
				return nil, "", fmt.Errorf("the brackets in %.60q do not match; is the line cut short or wrapped?", list)
			}
			if parts, err = expandRanges(ranges, limit); err != nil {
				return nil, "", err
			}
			rest = after
		}
		if names, err = appendToEach(names, parts, limit); err != nil {
			return nil, "", err
		}
	}
	if names[0] == "" {
		return nil, rest, nil
	}
	return names, rest, nil
}

// appendToEach returns each stem followed by each part.
func appendToEach(stems, parts []string, limit int) ([]string, error) {
	if len(stems)*len(parts) > limit {
		return nil, errTooMany
	}
	names := make([]string, 0, len(stems)*len(parts))
	for _, stem := range stems {
		for _, part := range parts {
			if len(stem)+len(part) > maxDescription {
				return nil, fmt.Errorf("the name %.70q has more than %d bytes", stem+part, maxDescription)
			}
			names = append(names, stem+part)
		}
	}
	return names, nil
}

// expandRanges expands 01-08,12. A number is padded to the length of its range's first, as in Slurm's hostlist.c.
func expandRanges(ranges string, limit int) (numbers []string, err error) {
	for span := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		first = strings.TrimSpace(first)
		low, lowErr := strconv.ParseUint(first, 10, 63)
		high, highErr := strconv.ParseUint(strings.TrimSpace(last), 10, 63)
		if lowErr != nil || highErr != nil || low > high || len(first) > maxDescription {
			return nil, fmt.Errorf("%.40q is not a number or a rising range, as in n[01-08,12]", span)
		}
		if high-low >= uint64(limit-len(numbers)) {
			return nil, errTooMany
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, nil
}
