package fault

import (
	"fmt"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// NodeAction is what can be done to a whole host or switch.
type NodeAction string

// The actions.
const (
	Crash   NodeAction = "crash"   // its links go down, and its adapters and programs are lost
	Freeze  NodeAction = "freeze"  // its links stay up, and it does nothing
	Isolate NodeAction = "isolate" // its links go down
	Restore NodeAction = "restore" // undoes the others, and brings back removed adapters
)

// NodeState says what is wrong with a node. It is empty for one that is well.
type NodeState string

// The states.
const (
	Crashed        NodeState = "crashed"
	Frozen         NodeState = "frozen"
	Isolated       NodeState = "isolated"
	AdapterRemoved NodeState = "adapter removed"
)

// IsHalted reports whether a host in this state runs no programs.
func (s NodeState) IsHalted() bool { return s == Crashed || s == Frozen }

var nodeStates = map[NodeAction]NodeState{Crash: Crashed, Freeze: Frozen, Isolate: Isolated}

// nodeFault is the action that a node is under.
type nodeFault struct {
	*effect
	action NodeAction
}

// Node acts on a host or a switch. An action takes the place of the one before it.
func (in *Injector) Node(action NodeAction, name string) error {
	if nodeStates[action] == "" && action != Restore {
		return unknown("action", string(action), []NodeAction{Crash, Freeze, Isolate, Restore})
	}
	if name == "" {
		return fmt.Errorf("%s needs a node's name", action)
	}
	p, err := in.findScope(name, 0)
	if err != nil {
		return err
	}
	if action != Restore {
		in.applyNodeFault(p, action, "softib node "+string(action))
		return nil
	}
	p = p.whole()
	c := in.nodeFaults[p.nodes[0]]
	if c != nil {
		c.end()
	}
	for _, n := range p.nodes {
		in.removals[n].end()
	}
	return nil
}

// NodeState returns Crashed, Frozen, Isolated, or nothing for a host that is well.
func (in *Injector) NodeState(h *cluster.Host) NodeState {
	c := in.nodeFaults[h.Nodes[0]]
	if c != nil {
		return nodeStates[c.action]
	}
	return ""
}

// FaultyNodes says what is wrong with each node that Restore would mend. A host's state is under its first adapter.
func (in *Injector) FaultyNodes() map[*fabric.Node]NodeState {
	states := map[*fabric.Node]NodeState{}
	for n := range in.removals {
		states[n] = AdapterRemoved
	}
	for n, c := range in.nodeFaults {
		states[n] = nodeStates[c.action]
	}
	return states
}

// IsFrozen reports whether a switch, or an adapter's host, is frozen.
func (in *Injector) IsFrozen(n *fabric.Node) bool { return in.frozen[n] }

// applyNodeFault returns a share in the node fault, which others may have asked for too.
func (in *Injector) applyNodeFault(p scope, action NodeAction, by string) *effect {
	p = p.whole()
	key, name := p.nodes[0], p.nodes[0].String()
	if p.host != nil {
		name = p.host.Name
	}
	before := in.nodeFaults[key]
	if before != nil && before.action == action {
		return in.share(before.effect)
	}
	cause := fmt.Sprintf("%s is %s, by %s", name, nodeStates[action], by)
	if action == Crash {
		cause = fmt.Sprintf("%s has crashed, by %s", name, by)
	}
	var undo func()
	var removals []*effect
	if action == Freeze {
		in.setFrozen(p, true)
		undo = func() { in.setFrozen(p, false) }
	} else {
		undo = in.cutCablesFor(key, p.ports, cause)
	}
	c := &nodeFault{action: action}
	c.effect = in.startEffect(nil, 0, func() {
		endAll(removals)
		undo()
		if in.nodeFaults[key] == c {
			delete(in.nodeFaults, key)
			in.notifyNode(p.host, Restore)
		}
	})
	in.nodeFaults[key] = c
	in.notifyNode(p.host, action)
	if action == Crash && p.host != nil {
		for _, a := range p.host.Adapters() {
			removals = append(removals, in.removeAdapter(p.host, a, cause))
		}
	}
	if before != nil { // only now, so that nothing gets through in between
		before.end()
	}
	in.cluster.Fabric.Why.Record(nil, why.Event, 0, cause)
	return in.share(c.effect)
}

func (in *Injector) notifyNode(h *cluster.Host, action NodeAction) {
	if h != nil && in.OnNode != nil {
		in.OnNode(h, action)
	}
}

func (in *Injector) setFrozen(p scope, frozen bool) {
	for _, n := range p.nodes {
		delete(in.frozen, n)
		if frozen {
			in.frozen[n] = true
		}
	}
	if p.host != nil {
		for _, a := range p.host.Adapters() {
			a.SetFrozen(frozen)
		}
	}
	in.reachChanged()
	in.rewire()
}

// removeAdapter takes the links down first, so that no DREQ reaches a peer.
func (in *Injector) removeAdapter(h *cluster.Host, a *adapter.Adapter, cause string) *effect {
	e := in.removals[a.Node]
	if e != nil {
		return in.share(e)
	}
	restore := in.cutCablesFor(a.Node, portsOf(a.Node), fmt.Sprintf("%s of %s is gone: %s", a.Name, h.Name, cause))
	h.RDMACM().RemoveAdapter(a.Node)
	a.Unplug(cause)
	in.removals[a.Node] = in.startEffect(nil, 0, func() {
		delete(in.removals, a.Node)
		a.Replug()
		h.RDMACM().AddAdapter(a.Node)
		restore()
	})
	return in.share(in.removals[a.Node])
}
