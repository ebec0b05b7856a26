package why

import (
	"math"
	"strconv"
	"time"

	"github.com/softib/softib/internal/seed"
)

// Program is who an entry is about.
type Program struct {
	Node string
	Name string
	PID  int
	Identity
	// Notify, if set, gets the entries that belong on the program's stderr. It must not block.
	Notify func(Entry)
	// ShimSleep, if set, returns how long the shim has put the program to sleep to give the daemon a core.
	ShimSleep func() ShimSleep

	hasViolation bool
}

// Identity tells a program from the others of its node in the same way on every run, which its pid does not.
type Identity struct {
	// Instance numbers the node's programs of one name from 1, in the order in which they were started.
	Instance int
	// Ahead counts the processes of its run that were started before it, and may race it for queue pair numbers.
	Ahead int
	// Numbers is nil if its keys and ports must not follow from the seed.
	Numbers *seed.Source

	peers     []peer
	peerIndex map[string]PeerIndex
}

// PeerIndex stands for one of the programs that a program has connected queue pairs to. 0 stands for none.
type PeerIndex uint16

type peer struct {
	label string
	qps   uint32
}

// Label names the program in the same way on every run, as in node1/app#2.
func (p *Program) Label() string {
	label := p.Node + "/" + p.Name
	if p.Instance > 1 {
		label += "#" + strconv.Itoa(p.Instance)
	}
	return label
}

// CountQP numbers a queue pair among those that the program has had to the same peer, whose label may be empty.
// Middleware connects to its peers in whichever order they ask, so a count over all peers would differ between runs.
func (id *Identity) CountQP(label string) (PeerIndex, uint32) {
	if id.peers == nil {
		id.peers, id.peerIndex = []peer{{}}, map[string]PeerIndex{"": 0}
	}
	index, known := id.peerIndex[label]
	if !known && len(id.peers) <= math.MaxUint16 {
		index = PeerIndex(len(id.peers))
		id.peers, id.peerIndex[label] = append(id.peers, peer{label: label}), index
	}
	id.peers[index].qps++
	return index, id.peers[index].qps
}

// PeerLabel returns the label that CountQP was given.
func (id *Identity) PeerLabel(index PeerIndex) string {
	if index == 0 {
		return ""
	}
	return id.peers[index].label
}

// Draw returns the next key, port or PSN of a program, which may be nil.
func (p *Program) Draw(use seed.Use) uint32 {
	var source *seed.Source
	if p != nil {
		source = p.Numbers
	}
	return source.Next(use)
}

// ShimSleep is the time that the shim has put a program to sleep, which does not count against the program.
type ShimSleep struct {
	Total      time.Duration // of the sleeps that have ended
	InProgress bool
}

// ReadShimSleep returns none for a program that is nil or has no shim.
func (p *Program) ReadShimSleep() ShimSleep {
	if p == nil || p.ShimSleep == nil {
		return ShimSleep{}
	}
	return p.ShimSleep()
}
