package fault

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/fabric"
)

// cableCut is one fault's hold on some cables. A cable comes back when the last fault lets go of it.
type cableCut struct {
	cause string
	node  *fabric.Node // the node whose fault it is, or nil if only the cables have failed
}

// firstEnd returns the same end of a cable for both of its ports.
func firstEnd(p *fabric.Port) *fabric.Port {
	q := p.Peer
	if q.Node.Index < p.Node.Index || q.Node == p.Node && q.Num < p.Num {
		return q
	}
	return p
}

// cutCables pulls the ports' cables until restore is called.
func (in *Injector) cutCables(ports []*fabric.Port, cause string) (restore func()) {
	return in.cutCablesFor(nil, ports, cause)
}

// cutCablesFor is cutCables as part of a node's fault.
func (in *Injector) cutCablesFor(node *fabric.Node, ports []*fabric.Port, cause string) (restore func()) {
	cut := &cableCut{cause, node}
	var ends []*fabric.Port
	for _, p := range ports {
		if hasCable(p) {
			ends = append(ends, firstEnd(p))
		}
	}
	for _, p := range ends {
		in.setCuts(p, append(in.cuts[p], cut))
	}
	in.cluster.Sweep()
	return func() {
		for _, p := range ends {
			in.setCuts(p, slices.DeleteFunc(in.cuts[p], func(other *cableCut) bool { return other == cut }))
		}
		in.cluster.Sweep()
	}
}

// setCuts holds a cable down for the oldest of its cuts, or lets go of it if there is none.
func (in *Injector) setCuts(end *fabric.Port, cuts []*cableCut) {
	if len(cuts) == 0 {
		delete(in.cuts, end)
		end.Uncut()
		return
	}
	in.cuts[end] = cuts
	end.Cut(cuts[0].cause)
}

// NodeHolding returns the node whose fault holds a port's cable down, and the cause. The node is nil if there is none.
func (in *Injector) NodeHolding(p *fabric.Port) (node *fabric.Node, cause string) {
	if p.PulledBy == "" {
		return nil, ""
	}
	for _, cut := range in.cuts[firstEnd(p)] {
		if cut.node != nil {
			return cut.node, cut.cause
		}
	}
	return nil, ""
}

// ReleaseCable ends what link-down rules have done to a cable, before it is put back by hand.
// It refuses the cable of a node that has a fault, since the node would then be half restored.
func (in *Injector) ReleaseCable(p *fabric.Port) error {
	node, cause := in.NodeHolding(p)
	if node != nil {
		return fmt.Errorf("the cable of %v stays down while %s; softib node restore brings back the node with its cables", p, cause)
	}
	if p.PulledBy != "" {
		in.setCuts(firstEnd(p), nil)
	}
	return nil
}
