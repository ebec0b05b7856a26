package topology

import (
	"cmp"
	"fmt"

	"github.com/softib/softib/internal/wire"
)

// A peerIndex finds the node at the far end of one of iblinkinfo's lines.
type peerIndex struct {
	byLink  map[[2]portName]int32 // by what a line says of its own port and of its peer
	byOwner map[portOwner]int32
	byLID   map[wire.LID]int32
}

// severalNodes stands in an index for a key that does not tell nodes apart.
const severalNodes = -2

func addToIndex[K comparable](index map[K]int32, key K, node int32) {
	other, taken := index[key]
	if taken && other != node {
		node = severalNodes
	}
	index[key] = node
}

func (r *linkInfoReader) indexPeers() peerIndex {
	index := peerIndex{make(map[[2]portName]int32, len(r.lines)), map[portOwner]int32{}, map[wire.LID]int32{}}
	for i, l := range r.lines {
		addToIndex(index.byLink, [2]portName{l.own.portName, l.peer.portName}, r.owners[i])
		if l.own.lid != 0 || r.nodes[r.owners[i]].Kind == Switch {
			addToIndex(index.byOwner, printedPort{portName: l.own.portName}.owner(), r.owners[i])
		}
		if l.own.lid != 0 {
			addToIndex(index.byLID, l.own.lid, r.owners[i])
		}
	}
	return index
}

// find tries the surest way first. Before a subnet manager has run, no port has a LID, and descriptions may repeat.
func (index peerIndex) find(l *linkInfoLine) (node int32, ok bool) {
	node, ok = index.byLink[[2]portName{l.peer.portName, l.own.portName}]
	if !ok {
		node, ok = index.byOwner[l.peer.owner()]
	}
	if !ok {
		node, ok = index.byLID[l.peer.lid]
	}
	return node, ok
}

// addLinks lists each line's link. It adds the peers that have no line of their own.
func (r *linkInfoReader) addLinks() error {
	index, printed := r.indexPeers(), int32(len(r.nodes))
	for i := range r.lines {
		l := &r.lines[i]
		own := End{r.owners[i], l.own.port}
		if l.peer.port == 0 {
			if !l.isDown {
				r.warnf(l.at, "%s is up, but its peer did not answer iblinkinfo; the cable is left out", r.name(own))
			}
			continue
		}
		peer, err := r.peerOf(l, own.Node, index)
		if err != nil {
			return l.at.errorf("%w", err)
		}
		cable := Cable{A: own, B: End{peer, l.peer.port}, Rate: l.rate, Pulled: l.isDown}
		if err := cmp.Or(r.addPort(peer, l.peer), r.addLink(listedLink{Cable: cable, at: l.at, expectsReverse: peer < printed})); err != nil {
			return l.at.errorf("%w", err)
		}
		if l.rate.Width == 0 || l.rate.Speed == 0 {
			r.warnOfUnknownRate(l.at, own)
		}
	}
	added := r.sources[printed:]
	if len(added) > 0 {
		r.warnf(added[0].at, "%.80q has no lines of its own%s, so softib knows only the ports that others lead to; "+
			"iblinkinfo listed only a part of the fabric, such as its switches, or the file is cut short", added[0].name, andOthers(len(added)-1, "node"))
	}
	return nil
}

func (r *linkInfoReader) peerOf(l *linkInfoLine, own int32, index peerIndex) (int32, error) {
	isSwitch := r.isSwitch[l.peer.owner()] || r.nodes[own].Kind != Switch
	if l.peer.guid != 0 {
		return r.nodeWithoutHeading(l.peer, isSwitch, l.at)
	}
	node, found := index.find(l)
	if node == severalNodes {
		return 0, fmt.Errorf("several nodes have the LID %d and could be this peer; save the output of iblinkinfo --line, which has GUIDs", l.peer.lid)
	}
	if found {
		return node, nil
	}
	node, err := r.nodeWithoutHeading(l.peer, isSwitch, l.at)
	if isSwitch {
		index.byOwner[l.peer.owner()] = node
	}
	return node, err
}
