package topology

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// iblinkinfo prints a line for each port (print_port), under a heading for each node:
//
//	Switch: 0x506b4b0300820910 leaf:
//	           2   17[  ] ==( 4X      25.78125 Gbps Active/  LinkUp)==>       4    1[  ] "n02 HCA-1" ( )
//	CA: n02 HCA-1:
//	      0xec0d9a03003d62be      4    1[  ] ==( 4X      25.78125 Gbps Active/  LinkUp)==>       2   17[  ] "leaf" ( )
//
// With --line there are no headings. A line then starts with the port's GUID and its node's description, and has the peer's GUID too.
// Old versions list only switches, and have no colon after "Switch".

func isLinkInfoLine(line string) bool {
	before, _, found := strings.Cut(line, "==(")
	return found && isDigit(line[0]) && !strings.Contains(before, " # ")
}

var (
	linkInfoHeading = regexp.MustCompile(`^(?:Switch:?\s+(0x[[:xdigit:]]+)|(CA|Router):)(.*)$`)
	// lifetimeNote is what old versions add to a switch's name with --additional.
	lifetimeNote = regexp.MustCompile(`\s*\(LT:\s*\d+\)$`)
	// portLineStart matches what is left of a port's line that is cut before its rate.
	portLineStart = regexp.MustCompile(`^(0x[[:xdigit:]]*(\s|$)|\d+(\s+\d+\s*(\[.*)?)?$)`)
)

// A printedPort is one side of a port's line.
type printedPort struct {
	guid wire.GUID // 0 unless the line has it
	portName
}

// A portName is what both ends' lines say of a port in every form of the output.
type portName struct {
	description string
	lid         wire.LID
	port        uint8
}

// A linkInfoLine is a port's line. The peer's port is 0 if it has none.
type linkInfoLine struct {
	at          position
	own, peer   printedPort
	rate        wire.Rate
	isDescribed bool // the line has its own node's description, as with --line
	isDown      bool
}

var errLinkInfoLine = errors.New(`a port's line is as in: 2 17[  ] ==( 4X 25.78125 Gbps Active/ LinkUp)==> 4 1[  ] "n02 HCA-1" ( ); is this one cut short or wrapped?`)

func readLinkInfoLine(at position, line string) (l linkInfoLine, err error) {
	l.at = at
	own, rest, _ := strings.Cut(line, "==(")
	state, peer, isWhole := strings.Cut(rest, ")==>")
	if !isWhole || !isDigit(line[0]) {
		return l, errLinkInfoLine
	}
	first, last := strings.IndexByte(own, '"'), strings.LastIndexByte(own, '"')
	if first < last {
		l.own.description, l.isDescribed = strings.TrimSpace(own[first+1:last]), true
		tail := cursor(own[last+1:])
		tail.between('(', ')') // a lifetimeNote
		own = own[:first] + " " + string(tail)
	}
	if err := l.own.read(own); err != nil {
		return l, err
	}
	first, last = strings.IndexByte(peer, '"'), strings.LastIndexByte(peer, '"')
	notes := strings.TrimSpace(peer[last+1:]) // such as "( Could be 4X )": the link is taken as it runs
	if first == last || l.own.port == 0 || strings.Count(notes, "(") != strings.Count(notes, ")") {
		return l, errLinkInfoLine
	}
	l.peer.description = strings.TrimSpace(peer[first+1 : last])
	if err := l.peer.read(peer[:first]); err != nil {
		return l, err
	}
	l.isDown = strings.Contains(state, "Down")
	if l.peer.port != 0 {
		l.rate, err = readPrintedRate(state)
	}
	return l, err
}

// read takes a GUID, a LID, and a port with its label in brackets. Those before the port may be absent, or all.
func (p *printedPort) read(text string) (err error) {
	text, _, _ = strings.Cut(text, "[")
	c := cursor(text)
	first := c.word()
	if strings.HasPrefix(first, "0x") {
		if p.guid, err = ParseGUID(first); err != nil {
			return err
		}
		first = c.word()
	}
	second := c.word()
	switch {
	case c.word() != "":
		return errLinkInfoLine
	case first == "":
		return nil
	case second == "":
		p.port, err = parsePort(first)
		return err
	}
	if p.lid, err = parseLID(first); err != nil {
		return err
	}
	p.port, err = parsePort(second)
	return err
}

// readPrintedRate reads the start of "4X 10.0 Gbps (FDR10) Active/ LinkUp".
func readPrintedRate(state string) (wire.Rate, error) {
	c := cursor(state)
	width := c.word()
	if width == "undefined" {
		c.between('(', ')')
	}
	speed := c.word()
	if strings.Contains(state, "(FDR10)") {
		speed = "FDR10"
	}
	return parseLaneRate(width, speed)
}

// readLinkInfoHeading returns the node of a heading, or a Kind of 0 for another line.
func readLinkInfoHeading(line string) (n Node, err error) {
	match := linkInfoHeading.FindStringSubmatch(line)
	if match == nil {
		return n, nil
	}
	description, isWhole := strings.CutSuffix(match[3], ":")
	if !isWhole {
		return n, fmt.Errorf("the heading %.60q does not end with a colon; is it cut short or wrapped?", line)
	}
	n.Description = strings.TrimSpace(lifetimeNote.ReplaceAllString(description, ""))
	switch match[2] {
	case "CA":
		n.Kind = Adapter
	case "Router":
		n.Kind = Router
	default:
		n.Kind = Switch
		n.GUID, err = ParseGUID(match[1])
	}
	return n, err
}
