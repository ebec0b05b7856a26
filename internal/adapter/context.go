package adapter

import (
	"slices"
	"time"

	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// Client is the program behind a context.
type Client struct {
	Program *why.Program
	// OnEvent gets the asynchronous events. It must not call back into the adapter.
	OnEvent func(Event)
	// OnBacklog, if set, hears how long the queued sends will take.
	// A lasting backlog waits for another machine, and holds until the next call even if the loop goes idle.
	OnBacklog func(backlog time.Duration, lasting bool)
	// OnRemoval, if set, is called when the context has lost its adapter, and with that all its objects.
	OnRemoval func()
	// Privileged allows controlled Q_Keys, as CAP_NET_RAW does on Linux.
	Privileged bool
	// FreesSlotsEarly says that the program can post into a slot before it has polled the completion
	// that frees it, though the adapter's own provider would refuse. Such overruns are then reported.
	FreesSlotsEarly bool
}

// Context is one open of an adapter, and owns what is made through it.
type Context struct {
	Client
	ID      ID
	Adapter *Adapter

	pds        set[*PD]
	mrs        set[*MR]
	mws        set[*MW]
	fmrs       set[*FMR]
	ahs        set[*AH]
	cqs        set[*CQ]
	qps        set[*QP]
	srqs       set[*SRQ]
	targetRefs set[*XRCTargetRef]

	indirectKeys  set[*IndirectKey]
	qpnRanges     set[*QPNRange]
	managementQPs set[*QP]

	dmBytes     int // of device memory
	scheduled   int // queue pairs that wait for their turn
	moved       int // by all its sends, as a backlog counts
	backlog     backlog
	caughtUp    catchUpResult
	closed      bool
	fatal, gone error    // after a fatal error; after the adapter's removal
	deferred    set[*QP] // those with work that strict mode is delaying
}

// Open returns a new context.
func (a *Adapter) Open(client Client) *Context {
	c := &Context{Client: client, ID: a.nextID(), Adapter: a}
	a.contexts = append(a.contexts, c)
	a.live.Contexts++
	a.driver.contexts++
	if a.driver.OnOpen != nil {
		a.driver.OnOpen(c)
	}
	return c
}

// Close destroys all of the context's objects, with no events.
func (c *Context) Close() {
	if c.closed {
		return
	}
	c.reportCutOff("the device is being closed")
	c.closed = true
	for _, ref := range c.targetRefs.sorted() {
		ref.release()
	}
	for _, qp := range c.allQPs() {
		qp.destroy()
	}
	for r := range c.qpnRanges {
		r.Release()
	}
	// In this order nothing is in use, so nothing is refused.
	destroyAll(c.mws, (*MW).Dealloc)
	destroyAll(c.indirectKeys, (*IndirectKey).Destroy)
	destroyAll(c.mrs, (*MR).Deregister)
	destroyAll(c.fmrs, (*FMR).dealloc)
	destroyAll(c.ahs, (*AH).Destroy)
	destroyAll(c.srqs, (*SRQ).Destroy)
	destroyAll(c.cqs, (*CQ).Destroy)
	destroyAll(c.pds, (*PD).Dealloc)
	a := c.Adapter
	a.contexts = slices.DeleteFunc(a.contexts, func(other *Context) bool { return other == c })
	a.live.Contexts--
	a.driver.contexts--
}

func destroyAll[T comparable](objects map[T]struct{}, destroy func(T) error) {
	for o := range objects {
		_ = destroy(o)
	}
}

// Counts returns how many objects the context has.
func (c *Context) Counts() Counts {
	return Counts{1, len(c.pds), len(c.mrs), len(c.mws), len(c.fmrs), len(c.ahs), len(c.cqs), len(c.qps), len(c.srqs)}
}

// PDs lists the protection domains, oldest first.
func (c *Context) PDs() []*PD { return c.pds.sorted() }

// MRs lists the memory regions, oldest first.
func (c *Context) MRs() []*MR { return c.mrs.sorted() }

// CQs lists the completion queues, oldest first.
func (c *Context) CQs() []*CQ { return c.cqs.sorted() }

// QPs lists the queue pairs, oldest first.
func (c *Context) QPs() []*QP { return c.qps.sorted() }

// allQPs has QP0 and QP1 of a guest too.
func (c *Context) allQPs() []*QP { return append(c.QPs(), c.managementQPs.sorted()...) }

// SRQs lists the shared receive queues, oldest first.
func (c *Context) SRQs() []*SRQ { return c.srqs.sorted() }

func (c *Context) newObject() object { return object{ID: c.Adapter.nextID(), Context: c} }

func (c *Context) record(kind why.Kind, qp wire.QPN, text string) {
	c.Adapter.driver.fabric.Why.Record(c.Program, kind, qp, text)
}

// Warn records a warning for the context's program.
func (c *Context) Warn(text string) { c.record(why.Warning, 0, text) }
