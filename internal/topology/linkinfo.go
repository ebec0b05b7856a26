package topology

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// A linkInfoReader reads iblinkinfo's output. That names a peer only by its LID, port and description, unless it was
// made with --line, which in turn does not say what type a node is. So the nodes are worked out when all has been read.
type linkInfoReader struct {
	linkList
	lines  []linkInfoLine
	owners []int32 // the node of each line

	heading      int32 // the node that port lines belong to, or noRecord
	headingLines int   // how many it has had

	listed   map[End]position    // the ports that have a line
	byGUID   map[wire.GUID]int32 // the nodes, by the GUIDs of their ports
	isSwitch map[portOwner]bool
	// lastAdapter has, for each description, the latest adapter that was made for a port with no heading.
	lastAdapter map[string]int32
	// isShared has the descriptions that several nodes have.
	isShared map[string]bool
}

// A portOwner stands for a node that has no heading: by a GUID if the output has them, or else by a LID and a description.
type portOwner struct {
	guid        wire.GUID
	lid         wire.LID
	description string
}

func (p printedPort) owner() portOwner {
	if p.guid != 0 {
		return portOwner{guid: p.guid}
	}
	return portOwner{lid: p.lid, description: p.description}
}

func parseLinkInfo(name, text string) (*Topology, error) {
	r := linkInfoReader{
		heading: noRecord, listed: map[End]position{}, byGUID: map[wire.GUID]int32{}, isSwitch: map[portOwner]bool{}, lastAdapter: map[string]int32{},
	}
	if err := r.readLines(name, text, r.line); err != nil {
		return nil, err
	}
	if r.heading != noRecord && r.headingLines == 0 {
		return nil, r.sources[r.heading].at.errorf("no port's line follows this heading; is the file cut short?")
	}
	r.findSwitches()
	r.findSharedDescriptions()
	for i := range r.lines {
		if err := r.addOwnPort(i); err != nil {
			return nil, r.lines[i].at.errorf("%w", err)
		}
	}
	if err := r.addLinks(); err != nil {
		return nil, err
	}
	if len(r.links) == 0 {
		return nil, fmt.Errorf("%s: no port has a link; save the output of iblinkinfo without --down", name)
	}
	r.chooseNodeGUIDs()
	return r.finish()
}

func (r *linkInfoReader) line(at position, line string) error {
	if line[0] == '#' {
		return nil
	}
	if strings.Contains(line, "==(") || strings.Contains(line, ")==>") || portLineStart.MatchString(line) {
		return r.portLine(at, line)
	}
	n, err := readLinkInfoHeading(line)
	if err != nil || n.Kind == 0 {
		return err
	}
	if r.heading != noRecord && r.headingLines == 0 {
		return fmt.Errorf("the heading at %v has had no port's line", r.sources[r.heading].at)
	}
	other, taken := r.byGUID[n.GUID]
	if taken {
		return fmt.Errorf("switch %v already has a heading at %v", n.GUID, r.sources[other].at)
	}
	r.heading, err = r.addNode(n, at)
	r.headingLines = 0
	return err
}

func (r *linkInfoReader) addNode(n Node, at position) (int32, error) {
	node, err := r.addDescribed(n, at)
	if n.GUID != 0 {
		r.byGUID[n.GUID] = node
	}
	return node, err
}

func (r *linkInfoReader) portLine(at position, line string) error {
	l, err := readLinkInfoLine(at, line)
	switch {
	case err != nil:
		return err
	case len(r.lines) == maxPortTotal:
		return errTooMany
	case l.isDescribed && l.own.guid == 0:
		return errLinkInfoLine
	case l.isDescribed:
		r.lines, r.owners = append(r.lines, l), append(r.owners, noRecord)
		return nil
	case r.heading == noRecord || (r.nodes[r.heading].Kind == Switch) != (l.own.guid == 0):
		return errors.New(`this port's heading is missing, such as "Switch: 0x506b4b0300820910 leaf:" or "CA: n02 HCA-1:"`)
	}
	r.headingLines++
	l.own.description = r.nodes[r.heading].Description
	r.lines, r.owners = append(r.lines, l), append(r.owners, r.heading)
	return nil
}

// findSwitches notes which of the nodes without a heading are switches. Only a switch has one LID on
// several ports, or many ports, or a port that is found although it is down.
func (r *linkInfoReader) findSwitches() {
	first := map[portOwner]portName{}
	for i := range r.lines {
		l := &r.lines[i]
		l.own.description, l.peer.description = cleanDescription(l.own.description), cleanDescription(l.peer.description)
		for _, p := range [...]printedPort{l.own, l.peer} {
			owner := p.owner()
			if p.port == 0 || owner.guid == 0 && owner.lid == 0 {
				continue
			}
			seen, known := first[owner]
			if !known {
				first[owner] = p.portName
			}
			if p.port > maxAdapterPorts || known && seen.lid == p.lid && seen.port != p.port {
				r.isSwitch[owner] = true
			}
		}
		if l.isDown {
			r.isSwitch[l.own.owner()] = true
		}
	}
}

// findSharedDescriptions notes the descriptions that stand for one port number on several lines.
func (r *linkInfoReader) findSharedDescriptions() {
	r.isShared = map[string]bool{}
	seen := map[portName]bool{}
	for _, l := range r.lines {
		name := portName{description: l.peer.description, port: l.peer.port}
		if seen[name] {
			r.isShared[name.description] = true
		}
		seen[name] = true
	}
}

func (r *linkInfoReader) addOwnPort(i int) (err error) {
	l := &r.lines[i]
	if r.owners[i] == noRecord {
		if r.owners[i], err = r.nodeWithoutHeading(l.own, r.isSwitch[l.own.owner()], l.at); err != nil {
			return err
		}
	}
	end := End{r.owners[i], l.own.port}
	other, taken := r.listed[end]
	if taken {
		return fmt.Errorf("%s already has a line at %v", r.name(end), other)
	}
	r.listed[end] = l.at
	return r.addPort(end.Node, l.own)
}

func (r *linkInfoReader) addPort(node int32, p printedPort) error {
	if err := r.growPorts(node, p.port); err != nil {
		return err
	}
	n := &r.nodes[node]
	a := n.Address(p.port)
	if a.LID != 0 && p.lid != 0 && a.LID != p.lid {
		return fmt.Errorf("%s has the LID %d here, but %d on another line; is a heading missing?", r.name(End{node, p.port}), p.lid, a.LID)
	}
	a.LID = cmp.Or(a.LID, p.lid)
	if n.Kind == Switch || p.guid == 0 {
		return nil
	}
	other, isKnown := r.byGUID[p.guid]
	switch {
	case isKnown && other != node:
		return fmt.Errorf("the GUID %v also belongs to %.80q at %v", p.guid, r.sources[other].name, r.sources[other].at)
	case isKnown && a.GUID != p.guid:
		// Old versions print a peer's node GUID, which is then the same for all its ports.
		n.GUID = p.guid
		clearPortGUIDs(n)
	case n.GUID == 0:
		a.GUID = p.guid
	}
	r.byGUID[p.guid] = node
	return nil
}

func clearPortGUIDs(n *Node) {
	for i := range n.Addresses {
		n.Addresses[i].GUID = 0
	}
}

// nodeWithoutHeading finds or adds the node of a port.
func (r *linkInfoReader) nodeWithoutHeading(p printedPort, isSwitch bool, at position) (int32, error) {
	node, known := r.byGUID[p.guid]
	if known {
		return node, nil
	}
	if isSwitch {
		return r.addNode(Node{Kind: Switch, GUID: p.guid, Description: p.description}, at)
	}
	node, known = r.lastAdapter[p.description]
	if known && r.isPortOf(&r.nodes[node], p) {
		return node, nil
	}
	node, err := r.addNode(Node{Kind: Adapter, Description: p.description}, at)
	r.lastAdapter[p.description] = node
	return node, err
}

// maxPortGUIDGap is how far the GUIDs of one adapter's ports may lie apart.
const maxPortGUIDGap = 8

// isPortOf reports whether p can be a further port of an adapter with the same description.
func (r *linkInfoReader) isPortOf(n *Node, p printedPort) bool {
	if p.port <= n.Ports && *n.Address(p.port) != (Address{}) {
		return false
	}
	if p.guid == 0 {
		return !r.isShared[p.description]
	}
	last := n.Address(n.Ports).GUID
	return max(p.guid, last)-min(p.guid, last) <= maxPortGUIDGap
}

// chooseNodeGUIDs gives the nodes what iblinkinfo does not print. Older adapters have an even GUID and number their
// ports' from it, and newer ones share it with their port. A node of which no GUID is known gets a generated one.
func (r *linkInfoReader) chooseNodeGUIDs() {
	generated := adapterGUIDBase
	isFree := func(guid wire.GUID) bool {
		_, taken := r.byGUID[guid]
		return !taken && guid != 0
	}
	for i := range r.nodes {
		n := &r.nodes[i]
		for j := 0; j < len(n.Addresses) && n.GUID == 0; j++ {
			n.GUID = n.Addresses[j].GUID
			base := n.GUID - wire.GUID(j+1)
			if n.GUID != 0 && base%2 == 0 && isFree(base) {
				n.GUID = base
			}
		}
		for n.GUID == 0 {
			generated += guidSpacing
			if isFree(generated) {
				n.GUID = generated
			}
		}
		r.byGUID[n.GUID] = int32(i)
		n.SystemGUID = n.GUID
		if n.Kind == Switch { // the diagnostics ask only switches that they know for FDR10
			n.VendorID, n.DeviceID = generatedVendor, generatedSwitch
		}
	}
}
