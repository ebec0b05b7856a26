package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// A textReader reads ibnetdiscover's output and ibsim's dialect of it. Lines
// that are neither, such as prompts, warnings and headings, are skipped. A
// line that starts like one of the format's must be right.
type textReader struct {
	builder
	ibsimState
	at        position
	ids       map[string]int32
	record    int32 // the node that port lines belong to, or noRecord
	next      identity
	halfLinks []halfLink
	members   []membership
}

const noRecord = -1

// identity is what the assignments before a record say of its node.
type identity struct {
	systemGUID, portGUID wire.GUID
	vendor               uint32
	hasSystem, hasVendor bool
	hasGUID              [Router + 1]bool
}

// A halfLink is what the port line at one end says about a cable. Its peer may not have a record yet.
type halfLink struct {
	peer     string
	peerGUID wire.GUID
	at       position
	from     End
	rate     wire.Rate // either part is 0 if the line does not give it
	peerLID  wire.LID
	peerPort uint8
	pulled   bool
}

func newTextReader(include includer) *textReader {
	return &textReader{ibsimState: newIbsimState(include), ids: map[string]int32{}, record: noRecord}
}

func (r *textReader) read(name, text string) error {
	r.bytesLeft -= len(text)
	// Sized at once, since growing would triple a large file's peak memory.
	portLines := min(strings.Count(text, "\n["), maxPortTotal)
	r.halfLinks = slices.Grow(r.halfLinks, portLines)
	return r.readLines(name, text, r.line)
}

func (r *textReader) line(at position, s string) error {
	r.at = at
	switch {
	case s[0] == '[':
		return r.portLine(cursor(s), false)
	case s[0] == '@':
		return r.aliasLine(cursor(s[1:]))
	case s[0] == '#':
		if rest, ok := strings.CutPrefix(s, extensionPrefix); ok {
			return r.extensionLine(cursor(rest))
		}
		return nil
	}
	end := 0
	for end < len(s) && s[end]|0x20 >= 'a' && s[end]|0x20 <= 'z' {
		end++
	}
	keyword, rest := strings.ToLower(s[:end]), cursor(s[end:])
	rest.skipBlanks()
	switch {
	case rest == "":
		return nil
	case rest[0] == '=' || rest[0] == '+':
		return r.assignment(keyword, rest[0] == '+', rest[1:])
	case isPortReport(keyword, rest):
		return r.portReportLine(cursor(s))
	}
	switch keyword {
	case "switch":
		return r.header(Switch, rest)
	case "ca", "hca":
		return r.header(Adapter, rest)
	case "rt", "router":
		return r.header(Router, rest)
	case "include":
		return r.includeLine(rest)
	case "do":
		if len(r.commands) == maxPortTotal {
			return fmt.Errorf("a topology has at most %d console commands", maxPortTotal)
		}
		r.commands = append(r.commands, command{rest, r.at})
	default:
		// Skipping a mistyped header would give its ports to the record before.
		if keyword != "" && isNumber(rest.word()) {
			_, quoted := rest.between('"', '"')
			if quoted && (rest == "" || strings.Contains(string(rest), "#")) {
				return fmt.Errorf("%.40q is no type of node: those are Switch, Ca, Hca and Rt", s[:end])
			}
		}
	}
	return nil
}

var guidKeywords = map[string]Kind{
	"switchguid": Switch, "switchguids": Switch,
	"caguid": Adapter, "caguids": Adapter, "hcaguid": Adapter, "hcaguids": Adapter,
	"rtguid": Router, "routerguid": Router,
}

func (r *textReader) assignment(keyword string, relative bool, rest cursor) (err error) {
	text, _, _ := strings.Cut(string(rest), "#")
	value := strings.TrimSpace(text)
	var n uint64
	switch keyword {
	case "vendid":
		n, err = parseNumber(keyword, value, 0, 1<<24-1)
		r.next.vendor, r.next.hasVendor = uint32(n), true
	case "devid":
		n, err = parseNumber(keyword, value, 0, 1<<16-1)
		r.device = uint16(n)
	case "sysimgguid":
		r.next.systemGUID, err = ParseGUID(value)
		r.next.hasSystem = true
	case "width":
		return applyMask(&r.rate, 'w', value)
	case "speed":
		return applyMask(&r.rate, 's', value)
	case "extspeed":
		return applyMask(&r.rate, 'e', value)
	case "module":
		return r.moduleLine(rest)
	default:
		kind, ok := guidKeywords[keyword]
		if !ok {
			return nil
		}
		value, port, hasPort := strings.Cut(value, "(")
		if err = r.setGUIDBase(kind, relative, strings.TrimSpace(value)); err == nil && hasPort && kind == Switch {
			r.next.portGUID, err = ParseGUID(strings.TrimSuffix(port, ")"))
		}
		r.next.hasGUID[kind] = true
	}
	r.record = noRecord
	return err
}

// header reads a record's first line, after its keyword:
//
//	36 "S-0002c903007b78b0" # "description" enhanced port 0 lid 19 lmc 0
func (r *textReader) header(kind Kind, rest cursor) error {
	count := rest.word()
	id, quoted := rest.between('"', '"')
	switch {
	case !quoted && !isNumber(count) && count[0] != '"':
		return nil // prose that starts with the keyword
	case id == "":
		return errors.New(`a record starts with its type, its number of ports and its id in quotes, as in: Switch 36 "leaf1"`)
	}
	ports, err := parseNumber("the number of ports", count, 1, MaxPorts)
	if err != nil {
		return err
	}
	n := Node{Kind: kind, Ports: uint8(ports), VendorID: r.next.vendor, DeviceID: r.device, MaxMAD: StandardMAD}
	n.GUID = r.takeGUID(&n, id, r.next.hasGUID[kind])
	// ibnetdiscover leaves out a system GUID of 0. ibsim's files leave out more.
	n.SystemGUID = r.next.systemGUID
	if !r.next.hasSystem && !r.next.hasVendor {
		n.SystemGUID = n.GUID
	}
	if kind == Switch {
		r.next.fixChassisGUID(&n, id)
	}
	id = r.qualify(id)
	description, tail, described := splitDescription(string(rest))
	if !described {
		description = id
	}
	n.Description = cleanDescription(description)
	n.EnhancedPort0 = kind == Switch && strings.Contains(string(tail), "enhanced")

	other, taken := r.ids[id]
	if taken {
		return fmt.Errorf("%.80q already has a record at %v", id, r.sources[other].at)
	}
	if r.record, err = r.add(n, id, r.at); err != nil {
		return err
	}
	r.ids[id] = r.record
	if kind == Switch {
		address := r.nodes[r.record].Address(0)
		address.GUID = r.next.portGUID
		err = readLIDAndLMC(tail, address)
	}
	r.next = identity{}
	return err
}

// fixChassisGUID allows for ibdiagnet, which writes switchguid=CHASSIS(OWN) where ibnetdiscover
// writes switchguid=OWN(PORT). Both put the switch's own GUID in its id, which tells them apart.
func (next *identity) fixChassisGUID(n *Node, id string) {
	own, ok := guidInID(id)
	if !ok || own == n.GUID || own != next.portGUID {
		return
	}
	if !next.hasSystem {
		n.SystemGUID = n.GUID
	}
	n.GUID = own
}

// splitDescription finds the description in a header's comment. It may hold
// quotes itself, and before 2007 it had none around it.
func splitDescription(s string) (description string, tail cursor, found bool) {
	_, s, _ = strings.Cut(s, "#")
	s = strings.TrimLeft(s, " \t")
	last := strings.LastIndexByte(s, '"')
	if last > 0 && s[0] == '"' {
		return s[1:last], cursor(s[last+1:]), true
	}
	s = " " + strings.TrimPrefix(s, `"`)
	end := len(s)
	for _, marker := range [...]string{" enhanced port ", " base port ", " port 0 ", " lid ", " lmc "} {
		i := strings.Index(s, marker)
		if i >= 0 {
			end = min(end, i)
		}
	}
	description = strings.TrimSpace(s[:end])
	return description, cursor(s[end:]), description != ""
}

func readLIDAndLMC(c cursor, a *Address) (err error) {
	for word := c.word(); word != "" && err == nil; word = c.word() {
		switch word {
		case "lid", "LID":
			a.LID, err = parseLID(c.word())
		case "lmc", "LMC":
			a.LMC, err = parseLMC(c.word())
		}
	}
	return err
}

// finish joins the ends of the cables, now that every record is known.
func (r *textReader) finish() (*Topology, error) {
	r.startCabling()
	r.cables = make([]Cable, 0, len(r.halfLinks)/2+1)
	r.cablePositions = make([]position, 0, cap(r.cables))
	for i := range r.halfLinks {
		if err := r.resolveHalfLink(&r.halfLinks[i]); err != nil {
			return nil, r.halfLinks[i].at.errorf("%w", err)
		}
	}
	for _, c := range r.commands {
		if err := r.execute(c); err != nil {
			return nil, c.at.errorf("%w", err)
		}
	}
	r.fillRates()
	t, err := r.complete()
	if err != nil {
		return nil, err
	}
	return t, r.addMembers(t)
}

func (r *textReader) resolveHalfLink(c *halfLink) error {
	peer, found := r.lookUp(c.peer, c.peerPort)
	if !found {
		r.warnf(c.at, "%s is cabled to %.80q, which has no record; the cable is left out", r.name(c.from), c.peer)
		return nil
	}
	if err := r.connectEnd(Cable{A: c.from, B: peer, Rate: c.rate, Pulled: c.pulled}, c.at); err != nil {
		return err
	}

	// What a line says of the far port is used only where that port's own line does not say it.
	far := r.nodes[peer.Node].Address(peer.Port)
	far.LID = cmp.Or(far.LID, c.peerLID)
	if r.nodes[peer.Node].Kind == Switch || c.peerGUID == 0 {
		return nil
	}
	far.GUID = cmp.Or(far.GUID, c.peerGUID)
	if far.GUID != c.peerGUID {
		return fmt.Errorf("%s has the GUID %v here, but %v in its record at %v", r.name(peer), c.peerGUID, far.GUID, r.sources[peer.Node].at)
	}
	return nil
}
