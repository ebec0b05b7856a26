package routecheck

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// maxListed bounds each of a report's lists.
const maxListed = 20

// A Report is what softib topology --check --json prints.
type Report struct {
	// OK means no credit loop, no unreachable pair and no slow link.
	OK    bool `json:"ok"`
	Ports int  `json:"ports"` // of hosts, with a cable
	Pairs int  `json:"pairs"` // of a source and a destination

	CreditLoops   []CreditLoop  `json:"credit_loops"`
	ServiceLevels ServiceLevels `json:"service_levels"`

	UnreachablePairs int           `json:"unreachable_pairs"`
	Unreachable      []Unreachable `json:"unreachable"` // the commonest causes

	SlowLinkCount int        `json:"slow_link_count"`
	SlowLinks     []SlowLink `json:"slow_links"`

	MostSharedLink *SharedLink `json:"most_shared_link"`
}

// ServiceLevels says for which service levels a report's credit loops hold.
type ServiceLevels string

// The values of ServiceLevels.
const (
	AnySL         ServiceLevels = "any"          // there is no loop, whichever programs use
	PathRecordSLs ServiceLevels = "path-records" // those that the subnet administrator gave
	SL0           ServiceLevels = "0"            // no administrator chooses others
)

// A Port names one end of a link.
type Port struct {
	Node string         `json:"node"` // a switch's description, or a host's name and, if it has several, the device's
	GUID string         `json:"guid"` // of the adapter or switch
	Port fabric.PortNum `json:"port"` // of the adapter or switch
	Text string         `json:"text"`
}

func idOf(p *fabric.Port) Port { return Port{p.Node.Name, p.Node.GUID.String(), p.Num, p.String()} }

func (p Port) String() string { return p.Text }

// A CreditLoop is a fabric.CreditLoop.
type CreditLoop struct {
	Channels []Channel `json:"channels"`
	Text     string    `json:"text"`
}

// A Channel is a lane of the link that leaves a port.
type Channel struct {
	Port
	VL wire.VL `json:"vl"`
}

// Unreachable counts the pairs that one cause keeps apart, and gives one of them.
type Unreachable struct {
	Pairs int    `json:"pairs"`
	From  Port   `json:"from"`
	To    Port   `json:"to"`
	Cause string `json:"cause"`
}

// A SlowLink runs below the rate that is expected of it.
type SlowLink struct {
	From     Port   `json:"from"`
	To       Port   `json:"to"`
	Rate     string `json:"rate"`
	Expected string `json:"expected"`
}

// A SharedLink is one direction of a link, with the number of routes that take it, and the mean for links of its kind.
type SharedLink struct {
	From       Port    `json:"from"`
	To         Port    `json:"to"`
	Routes     int     `json:"routes"`
	MeanRoutes float64 `json:"mean_routes"`
}

func (r *Report) finish(loops []fabric.CreditLoop) {
	r.CreditLoops = make([]CreditLoop, len(loops))
	for i, loop := range loops {
		r.CreditLoops[i].Text = loop.String()
		for _, c := range loop {
			r.CreditLoops[i].Channels = append(r.CreditLoops[i].Channels, Channel{idOf(c.Port), c.VL})
		}
	}
	r.OK = len(loops) == 0 && r.UnreachablePairs == 0 && r.SlowLinkCount == 0
}
