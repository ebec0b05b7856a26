package ipoib

import (
	"fmt"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/wire"
)

// The query is that of path_rec_start.
const (
	pathComponents = mad.PathDGID | mad.PathSGID | mad.PathNumPaths | mad.PathTrafficClass | mad.PathPKey
	pathTimeout    = time.Second
)

// path is the way to another port, like struct ipoib_path.
type path struct {
	dgid       wire.GID
	address    adapter.AHAttr
	isResolved bool
	query      agent.Request
	waiting    queue
	waitingARP queue // Linux keeps these apart too: see unicast_arp_send
}

// sendToHardware sends a frame to a link address, once the subnet administrator has given the path (neigh_add_path).
func (i *Interface) sendToHardware(to hardwareAddr, out outgoing) {
	out.qpn = to.qpn()
	p := i.paths[to.gid()]
	if p == nil {
		p = i.addPath(to.gid())
	}
	kind, _ := inet.IPoIB.Split(out.frame)
	switch {
	case p.isResolved:
		i.send(&p.address, out)
	case i.paths[p.dgid] != p: // the query has failed already
	case kind == inet.TypeARP:
		i.enqueueForSA(&p.waitingARP, out)
	default:
		i.enqueueForSA(&p.waiting, out)
	}
}

// addPath starts a query, unless that must wait for the broadcast group.
func (i *Interface) addPath(dgid wire.GID) *path {
	for _, other := range i.paths {
		if len(i.paths) < maxNeighbours {
			break
		}
		i.removePath(other)
	}
	p := &path{dgid: dgid}
	i.paths[dgid] = p
	if i.isJoined() {
		i.queryPath(p)
	}
	return p
}

func (i *Interface) queryPath(p *path) {
	want := mad.PathRecord{DGID: p.dgid, SGID: i.gid(), PKey: i.pkey, NumPaths: 1, TrafficClass: i.broadcast.record.TrafficClass}
	var err error
	p.query, err = i.driver.sa.PathRecord(i.port, want, pathComponents, pathTimeout, func(r mad.PathRecord, err error) {
		i.finishPath(p, r, err)
	})
	if err != nil {
		i.finishPath(p, mad.PathRecord{}, err)
	}
}

// finishPath follows path_rec_completion. After a failure, the next packet asks again.
func (i *Interface) finishPath(p *path, r mad.PathRecord, err error) {
	if err == nil {
		p.address, err = cm.AddressOf(i.port.Node, r)
	}
	if err != nil {
		i.RecordDrop(fmt.Sprintf("there is no path to %v in partition %v: %v", p.dgid, i.pkey, err))
		i.removePath(p)
		return
	}
	p.isResolved = true
	for _, out := range append(i.drain(&p.waitingARP), i.drain(&p.waiting)...) {
		i.send(&p.address, out)
	}
}

func (i *Interface) removePath(p *path) {
	p.query.Cancel()
	i.drain(&p.waiting)
	i.drain(&p.waitingARP)
	delete(i.paths, p.dgid)
}

// doubtPath forgets the path to a port, unless a packet from its LID has just confirmed it. So an interface
// finds a neighbour whose LID has changed. Linux keeps a path until its own port has an event.
func (i *Interface) doubtPath(to hardwareAddr, seenAt wire.LID) {
	p := i.paths[to.gid()]
	if p != nil && p.isResolved && p.address.DLID != seenAt {
		i.removePath(p)
	}
}
