package topology

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// csvSeparators has ibdiagnet's, and those of the spreadsheets that people open its file in.
const csvSeparators = ",;\t"

// sectionMarker returns a line's text without the quotes and the empty cells that a spreadsheet adds.
func sectionMarker(line string) string { return strings.Trim(line, csvSeparators+`" `) }

// csvSections collects tables that each lie between START_NAME and END_NAME.
type csvSections struct {
	byName map[string]*csvSection // those that are wanted
	open   string
	openAt position
}

// A csvSection is a table's lines, of which the first names the columns.
type csvSection struct {
	rows []csvLine
}

type csvLine struct {
	at   position
	text string
}

// maxRows allows for a header, and for the port 0 of each switch.
const maxRows = 1 + maxPortTotal + maxSwitches

func (s *csvSections) line(at position, line string) error {
	marker := sectionMarker(line)
	name, isStart := strings.CutPrefix(marker, "START_")
	isStart = isStart && !strings.ContainsAny(name, csvSeparators)
	wanted := s.byName[s.open]
	switch {
	case marker == "" || line[0] == '#' && !strings.ContainsAny(line, csvSeparators):
	case isStart && wanted != nil:
		return fmt.Errorf("a table starts here, but that at %v has had no END_%s", s.openAt, s.open)
	case isStart && s.byName[name] != nil && len(s.byName[name].rows) > 0:
		return fmt.Errorf("there is already a table of %s at %v", name, s.byName[name].rows[0].at)
	case isStart:
		s.open, s.openAt = name, at
	case marker == "END_"+s.open:
		s.open = ""
	case wanted == nil:
	case len(wanted.rows) == maxRows:
		return errTooMany
	default:
		wanted.rows = append(wanted.rows, csvLine{at, line})
	}
	return nil
}

func (s *csvSections) checkEnded() error {
	if s.open != "" {
		return s.openAt.errorf("this table has no END_%.40s; is the file cut short?", s.open)
	}
	return nil
}

// each passes the rows to read, and puts a row's position before an error.
func (s *csvSection) each(required []string, read func(*csvRow) error) error {
	if len(s.rows) == 0 {
		return nil
	}
	header, separator := s.rows[0], ","
	i := strings.IndexAny(header.text, csvSeparators)
	if i >= 0 {
		separator = header.text[i : i+1]
	}
	row, width := csvRow{columns: map[string]int{}}, 0
	for i, name := range splitCSV(header.text, separator) {
		if name != "" {
			row.columns[strings.ToLower(strings.TrimSpace(name))] = i
			width = i + 1
		}
	}
	for _, name := range required {
		if _, ok := row.columns[strings.ToLower(name)]; !ok {
			return header.at.errorf("a table's first line names its columns, and this one lacks %s", name)
		}
	}
	for _, line := range s.rows[1:] {
		row.at, row.cells = line.at, splitCSV(line.text, separator)
		if len(row.cells) < width || strings.Join(row.cells[width:], "") != "" {
			return line.at.errorf("this row has %d values, and its table has %d columns (%v)", len(row.cells), width, header.at)
		}
		if err := read(&row); err != nil {
			return line.at.errorf("%w", err)
		}
	}
	return nil
}

// splitCSV returns a line's cells. ibdiagnet does not escape the quotes within a description.
func splitCSV(line, separator string) []string {
	if !strings.Contains(line, `"`) {
		return strings.Split(line, separator)
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = rune(separator[0]), true, separator != "\t"
	cells, _ := reader.Read() // with LazyQuotes, any line can be read
	return cells
}

// A csvRow gives its cells by column. It keeps the first error, so that a caller can read several and check once.
type csvRow struct {
	at      position
	columns map[string]int // in lower case, since ibdiagnet writes both NodeGUID and NodeGuid
	cells   []string
	err     error
}

func (r *csvRow) text(column string) string {
	i, ok := r.columns[strings.ToLower(column)]
	if !ok {
		return ""
	}
	return strings.TrimSpace(r.cells[i])
}

func (r *csvRow) has(column string) bool {
	text := r.text(column)
	return text != "" && text != "N/A"
}

func (r *csvRow) number(column string, low, high uint64) uint64 {
	n, err := parseNumber(column, r.text(column), low, high)
	r.err = cmp.Or(r.err, err)
	return n
}

func (r *csvRow) optionalNumber(column string, high uint64) uint64 {
	if !r.has(column) {
		return 0
	}
	return r.number(column, 0, high)
}

func (r *csvRow) guid(column string) wire.GUID {
	guid, err := ParseGUID(r.text(column))
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", column, err)
	}
	return guid
}

func (r *csvRow) optionalGUID(column string) wire.GUID {
	if !r.has(column) {
		return 0
	}
	return r.guid(column)
}
