package topology

import (
	"cmp"
	"fmt"

	"github.com/softib/softib/internal/wire"
)

// connectEnd lays a cable of which a line at its end A tells, or merges that with what its other end has told.
// Either part of the rate is 0 if the line does not give it.
func (b *builder) connectEnd(c Cable, at position) error {
	if err := b.checkPort(c.A); err != nil {
		return err
	}
	laid := b.cableAt(c.A)
	if laid == nil || laid.farEnd(c.A) != c.B {
		return b.connect(c, at)
	}
	here, there := fillRate(c.Rate, laid.Rate), fillRate(laid.Rate, c.Rate)
	laid.Rate = here
	if here != there {
		laid.Rate = here.Negotiate(there)
		b.warnf(at, "%s is %v, but the cable's other end is %v; it runs at %v", b.name(c.A), here, there, laid.Rate)
	}
	laid.Pulled = laid.Pulled || c.Pulled
	return nil
}

func fillRate(rate, fallback wire.Rate) wire.Rate {
	return wire.Rate{Width: cmp.Or(rate.Width, fallback.Width), Speed: cmp.Or(rate.Speed, fallback.Speed)}
}

// fillRates completes the rates that neither end of a cable gave.
func (b *builder) fillRates() {
	for i := range b.cables {
		rate := &b.cables[i].Rate
		*rate = fillRate(*rate, wire.Rate{Width: wire.Width4x, Speed: wire.SDR})
	}
}

func (b *builder) warnOfUnknownRate(at position, e End) {
	b.warnf(at, "the rate of %s was unknown to the tool that wrote the file; 4xSDR fills in for it", b.name(e))
}

// A linkList builds a topology from a format that lists links, and may go on adding nodes and ports until its end.
type linkList struct {
	builder
	links []listedLink
}

// A listedLink is a cable as seen from its end A.
type listedLink struct {
	Cable
	at position
	// expectsReverse is set if the file should list the link from B too, provided that it lists any link twice.
	expectsReverse bool
}

func (l *linkList) addLink(link listedLink) error {
	if len(l.links) == maxPortTotal {
		return errTooMany
	}
	l.links = append(l.links, link)
	return nil
}

// addDescribed adds a node that messages call by its description, or by its GUID if it has none.
func (l *linkList) addDescribed(n Node, at position) (int32, error) {
	n.Description, n.MaxMAD = cleanDescription(n.Description), StandardMAD
	return l.add(n, cmp.Or(n.Description, n.GUID.String()), at)
}

func (l *linkList) finish() (*Topology, error) {
	l.startCabling()
	isListed := make(map[End]bool, len(l.links))
	for _, link := range l.links {
		l.agreeOnFDR10(&link.Cable)
		if err := l.connectEnd(link.Cable, link.at); err != nil {
			return nil, link.at.errorf("%w", err)
		}
		isListed[link.A] = true
	}
	if len(isListed) > len(l.cables) {
		l.warnOfMissingEnds(isListed)
	}
	l.fillRates()
	return l.complete()
}

// agreeOnFDR10 allows for tools that ask only the devices that they know whether QDR is really FDR10, which is Mellanox's own.
func (l *linkList) agreeOnFDR10(c *Cable) {
	if l.checkPort(c.A) != nil || l.cableAt(c.A) == nil {
		return
	}
	here, there := &c.Rate.Speed, &l.cableAt(c.A).Rate.Speed
	if *here|*there == wire.QDR|wire.FDR10 {
		*here, *there = wire.FDR10, wire.FDR10
	}
}

// warnOfMissingEnds notices a file that was cut between two lines.
func (l *linkList) warnOfMissingEnds(isListed map[End]bool) {
	var first *listedLink
	count := 0
	for i := range l.links {
		if l.links[i].expectsReverse && !isListed[l.links[i].B] {
			first = cmp.Or(first, &l.links[i])
			count++
		}
	}
	if first != nil {
		l.warnf(first.at, "this line leads to %s, which has no line of its own%s; is the file cut short?", l.name(first.B), andOthers(count-1, "port"))
	}
}

func andOthers(count int, noun string) string {
	switch count {
	case 0:
		return ""
	case 1:
		return " (like 1 other " + noun + ")"
	}
	return fmt.Sprintf(" (like %d other %ss)", count, noun)
}

// laneSpeeds has the speed of a lane in Gb/s, as OpenSM, ibdiagnet and iblinkinfo write it.
var laneSpeeds = map[string]wire.Speed{
	"2.5": wire.SDR, "5": wire.DDR, "5.0": wire.DDR, "10": wire.QDR, "10.0": wire.QDR, "FDR10": wire.FDR10,
	"14": wire.FDR, "14.0625": wire.FDR, "25": wire.EDR, "25.78125": wire.EDR, "50": wire.HDR, "53.125": wire.HDR,
	"100": wire.NDR, "106.25": wire.NDR, "200": wire.XDR, "212.5": wire.XDR,
}

// parseLaneRate reads a width such as 4X and a lane's speed. A part is 0 if it does not start with a
// digit, which is how the tools write a value that they do not know: "??", "UNKNOWN" or "undefined (7)".
func parseLaneRate(width, speed string) (rate wire.Rate, err error) {
	if width != "" && isDigit(width[0]) {
		if rate, err = parseRate(width); err != nil {
			return rate, err
		}
	}
	rate.Speed = cmp.Or(laneSpeeds[speed], speedNamed(speed))
	if rate.Speed == 0 && speed != "" && isDigit(speed[0]) {
		return rate, fmt.Errorf("%.40q is not the speed of a lane in Gb/s, such as 2.5, 14 or 25; is the line cut short?", speed)
	}
	return rate, nil
}
