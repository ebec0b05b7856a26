package fabric

// maxVisits is how many copies of one multicast train a switch passes on. A tree brings it one, or
// a few through a tap that duplicates. Tables that loop would multiply them at every hop.
const maxVisits = 8

// visits counts the copies of the latest multicast train that reached a switch.
type visits struct {
	train uint64 // as Fabric.multicasts numbers them
	count int
}

func (v *visits) admit(train uint64) bool {
	if v.train != train {
		*v = visits{train: train}
	}
	v.count++
	return v.count <= maxVisits
}

// replicate sends a multicast train out of every port of its group but the one it came in by.
func (p *Port) replicate(j journey) {
	sw, f, flood := p.Node, p.Node.Fabric, p.Node.Tables.Flood
	// A flood is taken only from the direction of its source, so each node gets one copy.
	if flood && p.Num != 0 && sw.Tables.Route(j.SLID) != p.Num {
		return
	}
	group, known := sw.Tables.Multicast[j.DLID]
	if !flood && !known {
		j.drop(&p.Counters.RelayErrors, "%v has no multicast route for LID %#x: no port has joined that group through the subnet administrator", sw, j.DLID)
		return
	}
	if !f.replicating { // the journey cannot hold this, since a tap starts a new one
		f.replicating = true
		f.multicasts++
		defer func() { f.replicating = false }()
	}
	if !sw.Tables.visits.admit(f.multicasts) {
		p.dropLooping(j)
		return
	}
	for i := 1; i < len(sw.Ports); i++ {
		if out := &sw.Ports[i]; out != p && out.State == Active && (flood || group.Has(out.Num)) {
			out.transmit(j, sw.Tables.Lanes(p.Num, out.Num))
		}
	}
}
