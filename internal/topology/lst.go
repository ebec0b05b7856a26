package topology

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// The .lst file has a line for each link, with two ports in braces and then the link's state. Its numbers are hexadecimal:
//
//	{ CA Ports:01 SystemGUID:… NodeGUID:… PortGUID:… VenID:0002C9 DevID:101B Rev:… {description} LID:0001 PN:01 } { SW … } PHY=4x LOG=ACT SPD=25
//
// OpenSM writes each link from both of its ends (dump_topology_node). ibdiagnet's lstInfo writes the same fields.

func isLSTLine(line string) bool { return line[0] == '{' && strings.Contains(line, " NodeGUID:") }

type lstReader struct {
	linkList
	byGUID map[wire.GUID]int32
	// state and earlierState are what follows the ports on the latest two lines.
	state, earlierState string
}

func parseLST(name, text string) (*Topology, error) {
	r := lstReader{byGUID: map[wire.GUID]int32{}}
	if err := r.readLines(name, text, r.line); err != nil {
		return nil, err
	}
	// A line that is cut within "SPD=50" or before it is well formed.
	if strings.HasSuffix(text, r.state) && r.state != r.earlierState && strings.HasPrefix(r.earlierState, r.state) {
		return nil, r.links[len(r.links)-1].at.errorf("the file ends at %q, with no newline; is it cut short?", r.state)
	}
	return r.finish()
}

func (r *lstReader) line(at position, line string) error {
	if line[0] == '#' || line[0] != '{' && !strings.Contains(line, " PN:") {
		return nil
	}
	c := cursor(line)
	link := listedLink{at: at, expectsReverse: true}
	var err error
	if link.A, err = r.port(at, &c); err != nil {
		return err
	}
	if link.B, err = r.port(at, &c); err != nil {
		return err
	}
	r.earlierState, r.state = r.state, strings.TrimSpace(string(c))
	var width, state, speed string
	for word := c.word(); word != ""; word = c.word() {
		key, value, _ := strings.Cut(word, "=")
		switch {
		case key == "PHY":
			width = value
		case key == "LOG":
			state = value
		case key == "SPD" && value != "":
			speed = value
		case strings.HasPrefix("SPD", key):
			return errors.New("SPD has no value; is the line cut short?")
		}
	}
	if width == "" || len(state) < len("ACT") {
		return errors.New("a link ends with its width and state, as in: PHY=4x LOG=ACT SPD=25; is the line cut short?")
	}
	if link.Rate, err = parseLaneRate(width, speed); err != nil {
		return err
	}
	if link.Rate.Width == 0 || link.Rate.Speed == 0 && speed != "" { // files from before DDR have no SPD
		r.warnOfUnknownRate(at, link.A)
	}
	link.Pulled = state == "DWN"
	return r.addLink(link)
}

var errLSTPort = errors.New("a link has two ports, each as in: { SW Ports:24 NodeGUID:… {description} LID:0001 PN:01 }; is the line cut short or wrapped?")

// An lstPort is what one pair of braces holds.
type lstPort struct {
	node    Node
	address Address
	port    uint8
}

// port reads one pair of braces, and finds or adds its node.
func (r *lstReader) port(at position, c *cursor) (End, error) {
	p, err := readLSTPort(c)
	if err != nil {
		return End{}, err
	}
	node, known := r.byGUID[p.node.GUID]
	if !known {
		if node, err = r.addDescribed(p.node, at); err != nil {
			return End{}, err
		}
		r.byGUID[p.node.GUID] = node
	}
	n, end := &r.nodes[node], End{node, p.port}
	if n.Kind != p.node.Kind {
		return end, fmt.Errorf("%v is another type of node at %v", n.GUID, r.sources[node].at)
	}
	n.DeviceID = cmp.Or(n.DeviceID, p.node.DeviceID)
	if p.node.Ports == 0 { // its writer did not know
		err = r.growPorts(node, p.port)
	}
	if err = cmp.Or(err, r.checkPort(end)); err != nil {
		return end, err
	}
	a := n.Address(p.port)
	a.GUID, a.LID = cmp.Or(a.GUID, p.address.GUID), cmp.Or(a.LID, p.address.LID)
	if p.address.GUID != 0 && p.address.GUID != a.GUID && n.Kind != Switch {
		return end, fmt.Errorf("%s has the GUID %v here, but %v on an earlier line", r.name(end), p.address.GUID, a.GUID)
	}
	return end, nil
}

func readLSTPort(c *cursor) (p lstPort, err error) {
	if c.word() != "{" {
		return p, errLSTPort
	}
	kind := c.word()
	for word := c.word(); word != "}"; word = c.word() {
		if word == "" {
			return p, errLSTPort
		}
		if err := p.set(word); err != nil {
			return p, err
		}
		c.skipBlanks()
		if strings.HasPrefix(string(*c), "{") {
			if p.node.Description, err = readLSTDescription(c); err != nil {
				return p, err
			}
		}
	}
	p.node.Kind = reportKinds[strings.ToLower(strings.TrimSuffix(kind, "-SM"))]
	// The lists that come with ibutils call switches CA too. No adapter has so many ports, all with its own GUID.
	if p.node.Kind == Adapter && p.node.Ports > maxAdapterPorts && p.address.GUID == p.node.GUID {
		p.node.Kind = Switch
	}
	switch {
	case p.node.Kind == 0:
		return p, fmt.Errorf("%.40q is no type of node: those are SW, CA and Rt", kind)
	case p.node.GUID == 0 || p.port == 0:
		return p, errors.New("a port needs a NodeGUID and a PN, and neither may be 0")
	}
	return p, nil
}

// readLSTDescription reads text in braces, which may hold braces itself.
func readLSTDescription(c *cursor) (string, error) {
	s := string(*c)
	for end := 1; end < len(s); end++ {
		if s[end] != '}' {
			continue
		}
		rest := cursor(s[end+1:])
		rest.skipBlanks()
		if strings.HasPrefix(string(rest), "LID:") {
			*c = rest
			return s[1:end], nil
		}
	}
	return "", errLSTPort
}

var lstLimits = map[string]uint64{
	"Ports": MaxPorts, "PN": MaxPorts, "LID": 0xffff, "VenID": 1<<24 - 1, "DevID": 1<<32 - 1,
	"SystemGUID": 1<<64 - 1, "NodeGUID": 1<<64 - 1, "PortGUID": 1<<64 - 1,
}

// set takes a field such as PN:01.
func (p *lstPort) set(field string) error {
	key, value, isField := strings.Cut(field, ":")
	if !isField {
		return errLSTPort
	}
	limit, isRead := lstLimits[key]
	if !isRead {
		return nil
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(value, "0x"), 16, 64)
	if err != nil || n > limit {
		return fmt.Errorf("%s is %.40q, not a hexadecimal number up to %X", key, value, limit)
	}
	switch key {
	case "Ports":
		p.node.Ports = uint8(n)
	case "PN":
		p.port = uint8(n)
	case "LID":
		p.address.LID, err = parseLID(strconv.FormatUint(n, 10))
	case "VenID":
		p.node.VendorID = uint32(n)
	case "DevID":
		// OpenSM swaps the bytes of the second port's id as if it had 32 bits, and so writes 101B as 101B0000.
		p.node.DeviceID = uint16(cmp.Or(n>>16, n))
	case "SystemGUID":
		p.node.SystemGUID = wire.GUID(n)
	case "NodeGUID":
		p.node.GUID = wire.GUID(n)
	case "PortGUID":
		p.address.GUID = wire.GUID(n)
	}
	return err
}
