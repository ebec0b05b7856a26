package sa

import (
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/sm"
	"github.com/softib/softib/internal/wire"
)

// The values that a path or a group can have, best first.
var (
	mtus  = []wire.MTU{wire.MTU4096, wire.MTU2048, wire.MTU1024, wire.MTU512, wire.MTU256}
	rates = func() (all []mad.RateCode) {
		for rate := mad.RateAtMost(1 << 30); rate != 0; rate = mad.RateAtMost(rate.Megabits() - 1) {
			all = append(all, rate)
		}
		return all
	}()
	// A longer lifetime is as true as the subnet's own, and a shorter one too,
	// since packets spend microseconds on the way.
	lifetimes = func() []wire.Timeout {
		var all []wire.Timeout
		for t := range wire.Timeout(32) {
			all = append(all, t)
		}
		slices.Reverse(all[:sm.SubnetTimeout+1])
		return all
	}()
)

func ordinal[T ~uint8](v T) int { return int(v) }

// pathLimits is the smallest MTU and the lowest rate along a path.
type pathLimits struct {
	mtu      wire.MTU
	megabits int
}

func limitsOf(p *fabric.Port) pathLimits { return pathLimits{p.MTU, p.Rate.Megabits()} }

func (c pathLimits) mtus() []wire.MTU { return mtus[wire.MTU4096-c.mtu:] }

func (c pathLimits) rates() []mad.RateCode {
	return rates[slices.IndexFunc(rates, func(r mad.RateCode) bool { return r.Megabits() <= c.megabits }):]
}

// trace follows the LFTs from a port to a LID, and lowers c to each link's MTU and rate
// (pr_rcv_get_path_parms). It reports whether data would arrive.
func (c *pathLimits) trace(from *fabric.Port, to wire.LID) bool {
	at := from
	for range mad.MaxHops + 1 {
		if at.EndPort().HasLID(to) {
			return true
		}
		out := at
		if at.Node.Kind == fabric.Switch {
			out = at.Node.Port(at.Node.Tables.Route(to))
		} else if at != from {
			return false
		}
		if out == nil || out.Peer == nil || out.State != fabric.Active {
			return false
		}
		c.mtu, c.megabits = min(c.mtu, out.MTU), min(c.megabits, out.Rate.Megabits())
		at = out.Peer
	}
	return false
}

func (a *administrator) listPaths(q *query) mad.Status {
	want := mad.DecodePathRecord(q.template)
	sources, status := a.pathEndPoints(q, mad.PathSGID, want.SGID, mad.PathSLID, want.SLID)
	if status != mad.StatusOK {
		return status
	}
	if q.components.Has(mad.PathDGID) && want.DGID.IsMulticast() {
		a.addMulticastPaths(q, &want, sources)
		return mad.StatusOK
	}
	destinations, status := a.pathEndPoints(q, mad.PathDGID, want.DGID, mad.PathDLID, want.DLID)
	if status != mad.StatusOK {
		return status
	}
	if !q.charge(len(sources) * len(destinations)) {
		return q.status
	}
	for _, source := range sources {
		for i := 0; i < len(destinations) && q.status == mad.StatusOK; i++ {
			addPaths(q, &want, source, destinations[i])
		}
	}
	return mad.StatusOK
}

// pathEndPoints returns the ports that a query allows at one end. An unknown GID is an error, and an unknown LID
// matches no record (osm_pr_get_end_points).
func (a *administrator) pathEndPoints(q *query, byGID mad.ComponentMask, gid wire.GID, byLID mad.ComponentMask, lid wire.LID) ([]*fabric.Port, mad.Status) {
	var p *fabric.Port
	switch {
	case q.components.Has(byGID):
		p = a.portWithGID(q, gid)
		if p == nil {
			return nil, mad.StatusInvalidGID
		}
	case q.components.Has(byLID):
		p = a.portWithLID(q, lid)
	default:
		return q.subnet.Ports, mad.StatusOK
	}
	if p == nil || q.components.Has(byLID) && !p.HasLID(lid) {
		return nil, mad.StatusOK
	}
	return []*fabric.Port{p}, mad.StatusOK
}

// sharedPKey returns the P_Key of a partition in which two ports may communicate, or 0.
func sharedPKey(q *query, want *mad.PathRecord, source, destination *fabric.Port) wire.PKey {
	for _, key := range source.PKeys {
		switch {
		case destination.FindPKey(key) < 0 && (source != destination || key.Partition() == 0):
		case !q.components.Has(mad.PathPKey):
			return key
		case key.Partition() == want.PKey.Partition():
			return want.PKey
		}
	}
	return 0
}

// addPaths adds a path for each LID of the end that has more LIDs, up to NumbPath, or one for a Get. With
// equal LMCs these are the fully redundant paths of pr_rcv_get_port_pair_paths; its other combinations are
// left out.
func addPaths(q *query, want *mad.PathRecord, source, destination *fabric.Port) {
	c := q.components
	path := mad.PathRecord{PKey: sharedPKey(q, want, source, destination), Reversible: true}
	if path.PKey == 0 || source.LID == 0 || destination.LID == 0 || c.Has(mad.PathRawTraffic) && want.RawTraffic {
		return
	}
	path.SGID, _ = source.GID(0)
	path.DGID, _ = destination.GID(0)
	pick(c, mad.PathSGID, &path.SGID, want.SGID)
	pick(c, mad.PathDGID, &path.DGID, want.DGID)
	pick(c, mad.PathServiceID, &path.ServiceID, want.ServiceID)
	pick(c, mad.PathSL, &path.SL, want.SL)
	pick(c, mad.PathQoSClass, &path.QoSClass, want.QoSClass)
	pick(c, mad.PathTrafficClass, &path.TrafficClass, want.TrafficClass)
	pick(c, mad.PathFlowLabel, &path.FlowLabel, want.FlowLabel)

	sourceLIDs, destinationLIDs := wire.LID(1)<<source.LMC, wire.LID(1)<<destination.LMC
	path.SLID, path.DLID = source.LID, destination.LID
	if c.Has(mad.PathSLID) {
		path.SLID, sourceLIDs = want.SLID, 1
	}
	if c.Has(mad.PathDLID) {
		path.DLID, destinationLIDs = want.DLID, 1
	}
	left := max(sourceLIDs, destinationLIDs)
	if !q.isTable() {
		left = 1
	} else if c.Has(mad.PathNumPaths) && want.NumPaths != 0 {
		left = min(left, wire.LID(want.NumPaths))
	}
	for i := wire.LID(0); i < max(sourceLIDs, destinationLIDs) && left > 0; i++ {
		one, limits := path, limitsOf(source)
		one.SLID, one.DLID = path.SLID+i%sourceLIDs, path.DLID+i%destinationLIDs
		// listPaths has already charged the budget for each pair's first path.
		if i > 0 && !q.charge(1) {
			return
		}
		if limits.trace(source, one.DLID) && limits.trace(destination, one.SLID) && selectPathParams(&one, want, c, limits) {
			one.Encode(q.record)
			q.add()
			left--
		}
	}
}

// pick takes a value from the query if it has that component.
func pick[T any](c, component mad.ComponentMask, to *T, wanted T) {
	if c.Has(component) {
		*to = wanted
	}
}

// selectPathParams gives a path the best MTU, rate and lifetime that both its links and the query's selectors allow.
func selectPathParams(path, want *mad.PathRecord, c mad.ComponentMask, limits pathLimits) bool {
	var hasMTU, hasRate, hasLifetime bool
	path.MTUSelector, path.RateSelector, path.LifetimeSelector = mad.Exactly, mad.Exactly, mad.Exactly
	path.MTU, hasMTU = choose(c, mad.PathMTUSelector, want.MTUSelector, want.MTU, ordinal, limits.mtus())
	path.Rate, hasRate = choose(c, mad.PathRateSelector, want.RateSelector, want.Rate, mad.RateCode.Megabits, limits.rates())
	path.Lifetime, hasLifetime = choose(c, mad.PathLifetimeSelector, want.LifetimeSelector, want.Lifetime, ordinal, lifetimes)
	return hasMTU && hasRate && hasLifetime
}

// addMulticastPaths answers a query whose DGID is an MGID, from that group's record (pr_process_multicast).
func (a *administrator) addMulticastPaths(q *query, want *mad.PathRecord, sources []*fabric.Port) {
	g := a.byMGID[want.DGID]
	if g == nil {
		return
	}
	path := mad.PathRecord{
		DGID: g.MGID, DLID: g.MLID, PKey: g.PKey, SL: g.SL,
		FlowLabel: g.FlowLabel, HopLimit: g.HopLimit, TrafficClass: g.TrafficClass,
		MTUSelector: mad.Exactly, MTU: g.MTU, RateSelector: mad.Exactly, Rate: g.Rate, LifetimeSelector: mad.Exactly, Lifetime: g.Lifetime,
	}
	for _, source := range sources {
		if source.FindPKey(g.PKey|wire.FullMember) >= 0 {
			path.SLID = source.LID
			path.SGID, _ = source.GID(0)
			path.Encode(q.record)
			q.addIfMatches()
		}
	}
}
