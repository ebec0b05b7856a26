// Package adapter is a channel adapter as verbs sees it: its ports and the
// objects that programs make on it. Every check, and the explanation of every
// refusal, is here. All of it runs within the fabric's loop.
package adapter

import (
	"iter"
	"maps"
	"slices"
	"syscall"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// Driver makes a fabric's adapters, and holds what they share.
type Driver struct {
	// OnOpen, if set, is called with each new context.
	OnOpen func(*Context)
	// OnGuestMulticast, if set, is shown the trains that guests send to groups. It neither keeps them nor sends.
	OnGuestMulticast func(*wire.Train)

	faults          FaultInjector // nil unless there are fault rules
	adapters        []*Adapter
	fabric          *fabric.Fabric
	contexts        int
	scratch         transport.Scratch
	train           wire.Train      // the one being sent
	receiveTemplate work.Completion // of the train being received
	checksumBuffer  []byte          // room for a strict adapter's checksums
	connectAck      [1]wire.Burst   // room for the one being sent
	lastConnection  uint32          // the number that a DC queue pair last gave one

	trainInterval trainInterval
}

// NewDriver returns the driver of a fabric. One is enough.
func NewDriver(f *fabric.Fabric) *Driver {
	f.Listen(func(p *fabric.Port, e fabric.Event) {
		if a, ok := p.Node.Adapter.(*Adapter); ok {
			a.onPortEvent(p, e)
		}
	})
	return &Driver{fabric: f}
}

// Adapter is one channel adapter.
type Adapter struct {
	Name  string
	Node  *fabric.Node
	Model model.Model
	// OnPresence, if set, is called after Unplug and Replug.
	OnPresence func()

	driver     *Driver
	loop       *loop.Loop
	contexts   []*Context
	serial     ID
	live       Counts
	keys       keyTable
	qps        map[wire.QPN]*QP
	lastQPNs   []wire.QPN // by range
	tombstones []tombstone
	errored    int // queue pairs that are polled for receives to flush
	ahs        map[work.AHNumber]*AH
	lastAH     work.AHNumber
	groups     multicastTable

	kernelQPs []*KernelQP

	xrcDomains map[FileID]*xrcDomain
	xrcOpens   int
	lastSRQN   wire.SRQN

	reservedQPNs map[wire.QPN]bool

	counters   []portCounters // by port number
	cqOverruns uint64
	frozen     bool
	gone       error // while it is unplugged
}

// ID tells an adapter's objects apart in listings.
type ID uint32

// Counts says how many objects of each kind exist.
type Counts struct{ Contexts, PDs, MRs, MWs, FMRs, AHs, CQs, QPs, SRQs int }

// Attach makes a node an adapter of the given model.
func (d *Driver) Attach(node *fabric.Node, name string, m model.Model) *Adapter {
	a := &Adapter{
		Name: name, Node: node, Model: m, driver: d, loop: d.fabric.Loop,
		xrcDomains: map[FileID]*xrcDomain{}, reservedQPNs: map[wire.QPN]bool{},
		keys: newKeyTable(), qps: map[wire.QPN]*QP{}, ahs: map[work.AHNumber]*AH{},
		groups:   multicastTable{slots: m.McastHashSlots, overflow: m.McastOverflowSlots, members: m.MaxMcastQPAttach, maxGroups: m.MaxMcastGroups(), hash: hashGID},
		counters: make([]portCounters, len(node.Ports)),
	}
	node.Adapter, node.Sender = a, a.senderByNumber
	d.adapters = append(d.adapters, a)
	return a
}

// Port returns one of the adapter's ports.
func (a *Adapter) Port(num fabric.PortNum) (*fabric.Port, error) {
	p := a.Node.Port(num)
	if p != nil {
		return p, nil
	}
	return nil, invalid("%s has no port %d: its ports are 1 to %d", a.Name, num, a.Node.NumPorts())
}

// Counts returns how many objects exist.
func (a *Adapter) Counts() Counts { return a.live }

// Contexts lists the opens of the adapter, oldest first.
func (a *Adapter) Contexts() iter.Seq[*Context] { return slices.Values(a.contexts) }

// QP returns a queue pair by its number, or nil.
func (a *Adapter) QP(num wire.QPN) *QP { return a.qps[num] }

func (a *Adapter) nextID() ID {
	a.serial++
	return a.serial
}

// checkLimit refuses one more of something that is at its limit.
func (a *Adapter) checkLimit(what string, live, limit int) error {
	if live >= limit {
		return why.Errorf(syscall.ENOMEM, "%s already has %d %s, which is its limit", a.Name, live, what)
	}
	return quota.CheckHeap()
}

// checkRange refuses a value that is negative or above its limit, naming the field.
func (a *Adapter) checkRange(field string, value, limit int) error {
	if value < 0 || value > limit {
		return invalid("%s is %d, and the limit of %s is %d", field, value, a.Name, limit)
	}
	return nil
}

// requireCapability refuses what the model lacks.
func (a *Adapter) requireCapability(c model.Capabilities, what string) error {
	if (a.Model.Capabilities|a.Model.Unreported)&c == 0 {
		return why.Errorf(syscall.EOPNOTSUPP, "%s does not support %s", a.Name, what)
	}
	return nil
}

func invalid(format string, args ...any) error { return why.Errorf(syscall.EINVAL, format, args...) }

func busy(format string, args ...any) error { return why.Errorf(syscall.EBUSY, format, args...) }

// object is what all of a context's objects have.
type object struct {
	ID      ID
	Context *Context
	// Owner is for the layer above, which gets it back with events.
	Owner any
}

func (o *object) id() ID { return o.ID }

// set holds a context's objects of one kind.
type set[T interface {
	comparable
	id() ID
}] map[T]struct{}

func (s *set[T]) add(v T) {
	if *s == nil {
		*s = set[T]{}
	}
	(*s)[v] = struct{}{}
}

func (s set[T]) sorted() []T {
	return slices.SortedFunc(maps.Keys(s), func(a, b T) int { return int(a.id()) - int(b.id()) })
}
