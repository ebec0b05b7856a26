package topology

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// portLine reads one end of a cable. All but the port and the peer is optional:
//
//	[1](port GUID) "peer"[7][ext 2](peer's GUID) # lid 4 lmc 0 "peer's description" lid 19 4xFDR w=2
func (r *textReader) portLine(c cursor, pulled bool) error {
	label, _ := c.between('[', ']')
	if isShellNoise(label, c) {
		return nil
	}
	from, address, err := r.ownPort(label, &c)
	if err != nil {
		return err
	}
	peer, ok := c.between('"', '"')
	if !ok || peer == "" {
		return errors.New(`a port line names its peer in quotes, as in: [1] "leaf1"[7]; is the line cut short?`)
	}
	link := halfLink{from: from, peer: r.qualify(peer), peerPort: 1, at: r.at, pulled: pulled, rate: r.rate}
	if label, ok := c.between('[', ']'); ok {
		if link.peerPort, err = parsePort(label); err != nil {
			return err
		}
	}
	if link.peerGUID, err = readPortGUID(&c); err != nil {
		return err
	}

	// The peer's description is arbitrary text, so only what surrounds it is read.
	before, after := c, cursor("")
	first := strings.IndexByte(string(c), '"')
	if first >= 0 {
		last := strings.LastIndexByte(string(c), '"')
		if last == first {
			return errors.New("the peer's description has no closing quote; is the line cut short or wrapped?")
		}
		before, after = c[:first], c[last+1:]
	}
	n := portLineSuffix{link: &link}
	if r.nodes[from.Node].Kind != Switch {
		n.own = address
	}
	if err := n.read(before); err != nil {
		return err
	}
	n.own = nil
	if err := n.read(after); err != nil {
		return err
	}
	if n.unknownRate {
		r.warnOfUnknownRate(r.at, from)
	}
	link.rate = fillRate(n.stated, link.rate)
	return r.addHalfLink(link)
}

// isShellNoise recognises the lines that start with a bracket but are not port
// lines: "[root@host ~]# ibnetdiscover", "[1] 4711", "[1]+ Done", time stamps.
func isShellNoise(label string, rest cursor) bool {
	rest.skipBlanks()
	if rest != "" && (rest[0] == '"' || rest[0] == '(') {
		return false
	}
	if !isNumber(label) {
		return label != "" || !strings.Contains(string(rest), `"`)
	}
	return len(label) > 3 || rest != "" && (rest[0] == '+' || rest[0] == '-' || isNumber(string(rest)))
}

// ownPort reads the start of a line about a port of the current record.
func (r *textReader) ownPort(label string, c *cursor) (End, *Address, error) {
	if r.record == noRecord {
		return End{}, nil, errors.New("a port line must follow a Switch, Ca, Hca or Rt line")
	}
	port, err := parsePort(label)
	if err != nil {
		return End{}, nil, err
	}
	end := End{r.record, port}
	if err := r.checkPort(end); err != nil {
		return End{}, nil, err
	}
	node := &r.nodes[r.record]
	guid, err := readPortGUID(c)
	if guid != 0 && node.Kind != Switch {
		node.Address(port).GUID = guid
	}
	return end, node.Address(port), err
}

// readPortGUID reads what may follow a port number: a label such as [ext 12],
// and the port's GUID.
func readPortGUID(c *cursor) (wire.GUID, error) {
	c.between('[', ']')
	text, ok := c.between('(', ')')
	if !ok {
		if *c != "" && ((*c)[0] == '(' || (*c)[0] == '[') {
			return 0, fmt.Errorf("%.40q is not closed; is the line cut short?", string(*c))
		}
		return 0, nil
	}
	return ParseGUID(text)
}

func (r *textReader) addHalfLink(c halfLink) error {
	if len(r.halfLinks) == maxPortTotal {
		return errTooMany
	}
	r.halfLinks = append(r.halfLinks, c)
	return nil
}

// portLineSuffix collects the LIDs, the rate and ibsim's masks at the end of a port line.
type portLineSuffix struct {
	link        *halfLink
	own         *Address // nil once a LID would be the peer's
	stated      wire.Rate
	unknownRate bool
	afterLID    bool
	sawOwnLID   bool
}

func (n *portLineSuffix) read(c cursor) (err error) {
	for word := c.word(); word != "" && err == nil; word = c.word() {
		word = strings.TrimPrefix(word, "#")
		expectRate := n.afterLID
		n.afterLID = false
		switch {
		case word == "":
		case word == "lid" || word == "LID":
			err = n.readLID(&c)
		case (word == "lmc" || word == "LMC") && n.own != nil:
			n.own.LMC, err = parseLMC(c.word())
		case len(word) > 2 && word[1] == '=':
			err = applyMask(&n.link.rate, word[0], word[2:])
		case strings.Contains(word, "??"):
			n.unknownRate = true
			n.stated, _ = parseRate(strings.TrimRight(word, "?"))
		case isDigit(word[0]) && strings.ContainsAny(word, "xX"):
			// Elsewhere than after a LID this may be a remark, such as "2x20m".
			rate, rateErr := parseRate(word)
			if rateErr == nil {
				n.stated = rate
			} else if expectRate {
				err = rateErr
			}
		case n.stated.Width != 0:
			n.stated.Speed = cmp.Or(n.stated.Speed, speedNamed(word))
		}
	}
	return err
}

func (n *portLineSuffix) readLID(c *cursor) (err error) {
	word := c.word()
	if word != "" && !isDigit(word[0]) && word[0] != '-' {
		return nil // a remark
	}
	lid := &n.link.peerLID
	if n.own != nil && !n.sawOwnLID {
		lid, n.sawOwnLID = &n.own.LID, true
	}
	n.afterLID = true
	*lid, err = parseLID(word)
	return err
}
