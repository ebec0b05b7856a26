package fault

import (
	"fmt"
	"slices"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// targetPoll is how often an event that is due looks for something to hit.
const targetPoll = 20 * time.Millisecond

// schedule has a timed fault go by the clock.
func (in *Injector) schedule(r *rule) {
	if r.script != nil {
		in.replay.schedule(r)
		return
	}
	r.timer.Fire = func() {
		if !in.trigger(r) {
			in.loop.Set(&r.timer, targetPoll)
			return
		}
		r.matched++
		in.recorder.noteMoment(r, in.loop.Now())
		if r.period != 0 && !r.isExhausted() {
			in.loop.Set(&r.timer, r.period)
		}
	}
	in.startTimer(r)
}

// startTimer fires a rule's timer after the time that the rule gives, or at once.
func (in *Injector) startTimer(r *rule) {
	if r.afterTime == 0 {
		r.timer.Fire()
	} else {
		in.loop.Set(&r.timer, r.afterTime)
	}
}

// trigger makes a timed fault happen, and reports whether it found something to happen to.
func (in *Injector) trigger(r *rule) bool {
	r.busy = false
	var undo func()
	switch {
	case r.removed:
		return false
	case r.kind == linkDown:
		undo = in.cutCables(r.scope.ports, r.String())
	case r.kind == retrain:
		undo = in.retrain(r)
	case r.kind == counter:
		in.raiseCounter(r)
	case r.kind == partition:
		undo = in.startPartition(r)
	case r.kind == moveGIDs:
		undo = in.moveGIDs(r)
		if undo == nil {
			return false
		}
	case r.kind != event:
		undo = in.applyNodeFault(r.scope, NodeAction(r.kind), r.String()).end
	case r.event.removes:
		undo = in.removeDevices(r)
		if undo == nil {
			return false
		}
	case !in.raise(r):
		return false
	}
	r.fired++
	if undo != nil {
		r.busy = true
		in.startEffect(r, r.duration, func() { r.busy = false; undo() })
	}
	return true
}

// targets yields the adapters that a rule covers and a program uses.
func (in *Injector) targets(r *rule) func(func(*cluster.Host, *adapter.Adapter) bool) {
	return func(yield func(*cluster.Host, *adapter.Adapter) bool) {
		for _, h := range in.cluster.Hosts {
			for _, n := range h.Nodes {
				if a, ok := n.Adapter.(*adapter.Adapter); ok && r.covers(a) && in.isInUse(r, a) && !yield(h, a) {
					return
				}
			}
		}
	}
}

// isInUse reports whether a program would notice a rule's event. One that uses only MADs, as OpenSM does, notices only a removal.
func (in *Injector) isInUse(r *rule, a *adapter.Adapter) bool {
	return a.IsInUse() || r.event.removes && in.cluster.MADs.HasReceiver(a.Node)
}

func (in *Injector) removeDevices(r *rule) (undo func()) {
	var removals []*effect
	for h, a := range in.targets(r) {
		removals = append(removals, in.removeAdapter(h, a, fmt.Sprintf("%v removed it", r)))
	}
	if removals == nil {
		return nil
	}
	return func() { endAll(removals) }
}

func (in *Injector) raise(r *rule) (hit bool) {
	for _, a := range in.targets(r) {
		for _, c := range slices.Collect(a.Contexts()) {
			if r.coversProgram(c.Program) {
				hit = raiseIn(c, r) || hit
			}
		}
		hit = raiseInKernel(a, r) || hit
	}
	return hit
}

// raiseInKernel gives an event about an adapter or a port to its network interfaces, and reports whether one is in use.
func raiseInKernel(a *adapter.Adapter, r *rule) (hit bool) {
	t := r.event.verbs
	isAboutQueue := t < adapter.DeviceFatal || t == adapter.SRQError || t == adapter.SRQLimitReached || t == adapter.LastWQEReached
	if isAboutQueue || r.qp != 0 || r.program != "" {
		return false
	}
	for num := range fabric.PortNum(a.Node.NumPorts()) {
		if r.matchesPort(a.Node.Port(num + 1)) {
			hit = a.RaiseInKernel(t, num+1) || hit
		}
	}
	return hit
}

// raiseIn raises a rule's event on each of a context's objects that it is about, and reports whether there was one.
func raiseIn(c *adapter.Context, r *rule) bool {
	if r.event.logged != "" {
		c.Adapter.Node.Fabric.Why.Record(c.Program, why.Warning, 0,
			fmt.Sprintf("%v made %s report %s, which its driver handles alone", r, c.Adapter.Name, r.event.logged))
		return true
	}
	events := eventsFor(c, r)
	for _, e := range events {
		if r.event.spurious {
			e.CQ.InjectCompletionEvent()
		} else {
			e.Type, e.Cause = r.event.verbs, fmt.Sprintf("%v raised it", r)
			c.Inject(e)
		}
	}
	return len(events) > 0
}

// eventsFor returns an event, with no type yet, for each object to hit.
func eventsFor(c *adapter.Context, r *rule) (events []adapter.Event) {
	anyQP := r.qp == 0 && r.port == 0 && r.peer == ""
	qps := slices.DeleteFunc(c.QPs(), func(qp *adapter.QP) bool { return !r.coversQP(qp) })
	t := r.event.verbs
	switch {
	case r.event.spurious, t == adapter.CQError:
		for _, cq := range c.CQs() {
			used := slices.ContainsFunc(qps, func(qp *adapter.QP) bool { return qp.SendCQ == cq || qp.ReceiveCQ == cq })
			if (anyQP || used) && (!r.event.spurious || cq.Notify != nil) {
				events = append(events, adapter.Event{CQ: cq})
			}
		}
	case t == adapter.SRQError, t == adapter.SRQLimitReached:
		for _, srq := range c.SRQs() {
			if anyQP || slices.ContainsFunc(qps, func(qp *adapter.QP) bool { return qp.SRQ == srq }) {
				events = append(events, adapter.Event{SRQ: srq})
			}
		}
	case t == adapter.DeviceFatal:
		if anyQP || len(qps) > 0 {
			events = append(events, adapter.Event{})
		}
	case t < adapter.DeviceFatal, t == adapter.LastWQEReached:
		for _, qp := range qps {
			if qp.State() >= adapter.RTR && qp.State() != adapter.Error {
				events = append(events, adapter.Event{QP: qp})
			}
		}
	default:
		for num := range fabric.PortNum(c.Adapter.Node.NumPorts()) {
			if r.matchesPort(c.Adapter.Node.Port(num + 1)) {
				events = append(events, adapter.Event{Port: num + 1})
			}
		}
	}
	return events
}
