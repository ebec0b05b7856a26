package daemon

import (
	"cmp"
	"time"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

const maxSampledEntries = 200

func (c *client) sample() control.Sample {
	g, entries := c.graph(), c.fabric.log().Entries()
	s := control.Sample{
		Time: time.Now(), Bytes: g.cluster.Fabric.Delivered, Programs: c.programs(),
		Why: entries[max(0, len(entries)-maxSampledEntries):], Faulty: g.faultyVertices(),
	}
	s.Links = make([]control.LinkSample, 0, g.sampled)
	g.updatePeerRates()
	for i, p := range g.links {
		if g.isNotable(i, p) {
			s.Links = append(s.Links, g.sampleLink(i, p))
		}
	}
	g.sampled = len(s.Links)
	for i, h := range g.cluster.Hosts {
		if h.Nodes[0].Adapter != nil {
			s.Hosts = append(s.Hosts, sampleHost(i, h))
		}
	}
	return s
}

// faultyVertices prefers the state of a whole host to that of one adapter, which a crash removes too.
func (g *graph) faultyVertices() map[int]string {
	states := map[int]string{}
	for n, state := range g.faults.FaultyNodes() {
		vertex := g.vertexOf(n)
		if vertex < len(g.cluster.Hosts) {
			state = cmp.Or(g.faults.NodeState(g.cluster.Hosts[vertex]), state)
		}
		states[vertex] = string(state)
	}
	return states
}

// isNotable reports whether a link differs from one that is well and has never been used.
func (g *graph) isNotable(index int, p *fabric.Port) bool {
	_, isBelowPeers := g.peerRates[index]
	return isBelowPeers || min(p.State, p.Peer.State) != fabric.Active || p.IsDegraded() ||
		*p.CurrentCounters() != fabric.Counters{} || *p.Peer.CurrentCounters() != fabric.Counters{}
}

func (g *graph) sampleLink(index int, p *fabric.Port) control.LinkSample {
	state := min(p.State, p.Peer.State)
	link := control.LinkSample{
		Link: index, State: state.String(), Errors: [2]map[string]uint64{p.Errors(), p.Peer.Errors()},
		Ends: [2]control.PortSample{samplePort(p), samplePort(p.Peer)},
	}
	if p.Pulled() {
		link.State, link.PulledBy = "PULLED", p.PulledBy
	}
	holder, cause := g.faults.NodeHolding(p)
	if holder != nil {
		link.HeldBy, link.PulledBy = new(g.vertexOf(holder)), cause
	}
	if g.cluster.Fabric.Timing != nil {
		link.Capacity = p.Rate.DataMegabits(p.IsRoCE()) * 1e6 / 8 / g.cluster.Fabric.Slowdown
	}
	if p.IsDegraded() {
		link.Slow = &control.SlowLink{Rate: p.Rate.String(), Supported: p.FullRate().String()}
	}
	peers, isBelowPeers := g.peerRates[index]
	if isBelowPeers {
		link.Slow = cmp.Or(link.Slow, &control.SlowLink{Rate: p.Rate.String()})
		link.Slow.Peers = peers.String()
	}
	return link
}

func samplePort(p *fabric.Port) control.PortSample {
	n, f := p.CurrentCounters(), p.Node.Fabric
	s := control.PortSample{
		SentBytes: n.XmitOctets, SentPackets: n.XmitPackets, ReceivedBytes: n.RcvOctets, ReceivedPackets: n.RcvPackets,
		Discards: n.RcvErrors + n.XmitDiscards + n.RelayErrors + n.XmitConstraintErrors + n.RcvConstraintErrors, Downed: n.LinkDowned,
		XmitWait: n.XmitWait,
	}
	if f.Timing != nil {
		s.Waited = time.Duration(float64(n.XmitWait) * f.Slowdown * float64(fabric.XmitWaitTick))
		s.QueuedBytes = uint64(f.Timing.QueuedBytes(p))
	}
	return s
}

func sampleHost(vertex int, h *cluster.Host) control.HostSample {
	s := control.HostSample{Vertex: vertex}
	for _, a := range h.Adapters() {
		n, sum := a.Counts(), &s.Objects
		*sum = control.Objects{
			Contexts: sum.Contexts + n.Contexts, PDs: sum.PDs + n.PDs, MRs: sum.MRs + n.MRs,
			CQs: sum.CQs + n.CQs, QPs: sum.QPs + n.QPs, SRQs: sum.SRQs + n.SRQs,
		}
		for i := range a.Node.NumPorts() {
			counted := a.TransportCounters(fabric.PortNum(i + 1))
			s.Retransmits += counted.Retransmits
			s.Timeouts += counted.Timeouts
			s.RNRNaks += counted.RNRNaks
			s.RetriesExceeded += counted.RetryExceeded + counted.RNRExceeded
		}
	}
	return s
}

// updatePeerRates compares the links with their peers, as softib topology --check does. It does nothing unless one has changed its rate, or gone down or up.
func (g *graph) updatePeerRates() {
	if g.rates == nil {
		g.rates = make([]wire.Rate, len(g.links))
	}
	hasChanged := false
	for i, p := range g.links {
		rate := p.Rate
		if p.State == fabric.Down {
			rate = wire.Rate{}
		}
		hasChanged = hasChanged || g.rates[i] != rate
		g.rates[i] = rate
	}
	if !hasChanged {
		return
	}
	g.peerRates = map[int]wire.Rate{}
	for _, slow := range g.cluster.TrainedTopology().SlowCables() { // its cables are in the order of g.links
		g.peerRates[slow.Cable] = slow.Peers
	}
}
