package adapter

import (
	"fmt"
	"syscall"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// FileID names the file by which programs share an XRC domain. The zero value names none.
type FileID struct{ Device, Inode uint64 }

type xrcDomain struct {
	file  FileID
	opens int
	srqs  map[wire.SRQN]*SRQ
	pds   map[*PD]int // of those queues
}

// XRCD is one open of an XRC domain.
type XRCD struct {
	context *Context
	domain  *xrcDomain
	users   int
}

// OpenXRCD opens the domain of a file, or with no file a new one. The flags are those of open(2).
func (c *Context) OpenXRCD(file FileID, flags int) (*XRCD, error) {
	a := c.Adapter
	if err := a.requireCapability(model.CapXRC, "XRC"); err != nil {
		return nil, err
	}
	d := a.xrcDomains[file]
	switch {
	case d != nil && flags&syscall.O_EXCL != 0:
		return nil, invalid("the file already has an XRC domain, and oflags has O_EXCL")
	case d == nil && file != FileID{} && flags&syscall.O_CREAT == 0:
		return nil, why.Errorf(syscall.EAGAIN, "the file has no XRC domain, and oflags lacks O_CREAT")
	}
	if err := a.checkLimit("XRC domains", a.xrcOpens, a.Model.MaxXRCD); err != nil {
		return nil, err
	}
	if d == nil {
		d = &xrcDomain{file: file, srqs: map[wire.SRQN]*SRQ{}, pds: map[*PD]int{}}
	}
	if file != (FileID{}) {
		a.xrcDomains[file] = d
	}
	d.opens++
	a.xrcOpens++
	return &XRCD{context: c, domain: d}, nil
}

// Users returns how many queues use this open of the domain.
func (x *XRCD) Users() int { return x.users }

// Close ends an open that no queue uses.
func (x *XRCD) Close() error {
	if x.users > 0 {
		return busy("%d queue pairs or shared receive queues are still in the XRC domain", x.users)
	}
	a := x.context.Adapter
	a.xrcOpens--
	x.domain.opens--
	if x.domain.opens == 0 {
		delete(a.xrcDomains, x.domain.file)
	}
	return nil
}

// xrcMember is what an SRQ has in an XRC domain.
type xrcMember struct {
	xrcd   *XRCD
	cq     *CQ
	number wire.SRQN
}

// Add puts a new shared receive queue in the domain, to report to cq, and returns the number by which peers name it.
func (x *XRCD) Add(s *SRQ, cq *CQ) wire.SRQN {
	a := x.context.Adapter
	for a.lastSRQN++; x.domain.srqs[a.lastSRQN&wire.SRQN(a.Model.MaxQPN)] != nil; a.lastSRQN++ {
	}
	number := a.lastSRQN & wire.SRQN(a.Model.MaxQPN)
	x.AddNumbered(s, cq, number)
	return number
}

// AddNumbered is Add for a driver that chooses the number, which no other queue of the domain may have.
func (x *XRCD) AddNumbered(s *SRQ, cq *CQ, number wire.SRQN) {
	s.xrc = &xrcMember{x, cq, number}
	x.domain.srqs[number] = s
	x.domain.pds[s.pd]++
	x.users++
	cq.users++
}

// CQ returns the completion queue of a shared receive queue in an XRC domain, and nil for any other.
func (s *SRQ) CQ() *CQ {
	if s.xrc == nil {
		return nil
	}
	return s.xrc.cq
}

func (s *SRQ) leaveDomain() {
	m, d := s.xrc, s.xrc.xrcd.domain
	delete(d.srqs, m.number)
	d.pds[s.pd]--
	if d.pds[s.pd] == 0 {
		delete(d.pds, s.pd)
	}
	m.xrcd.users--
	m.cq.users--
	s.xrc = nil
}

// unusedCQ stands for the completion queue of a half that an XRC queue pair lacks.
func (c *Context) unusedCQ() *CQ {
	return &CQ{object: c.newObject(), Queue: new(work.LocalCompletionQueue)}
}

// CreateXRCInitiator returns a queue pair that only sends.
func (pd *PD) CreateXRCInitiator(init QPInit, rings work.QPRings) (*QP, error) {
	return pd.CreateNumberedXRCInitiator(0, init, rings)
}

// CreateNumberedXRCInitiator is CreateXRCInitiator for a driver that chooses the number.
func (pd *PD) CreateNumberedXRCInitiator(num wire.QPN, init QPInit, rings work.QPRings) (*QP, error) {
	if err := pd.Context.Adapter.requireCapability(model.CapXRC, "XRC"); err != nil {
		return nil, err
	}
	init.Service, init.Role, init.ReceiveCQ, init.SRQ = wire.XRC, Initiator, pd.Context.unusedCQ(), nil
	return pd.CreateNumberedQP(num, init, rings)
}

// xrcTarget is a transport.SRQSelector: the shared receive queue that the latest message named.
type xrcTarget struct {
	domain *xrcDomain
	node   *fabric.Node
	srq    *SRQ
	refs   []*XRCTargetRef
}

func (t *xrcTarget) alive() bool { return t.srq != nil && t.srq.xrc != nil }

func (t *xrcTarget) Selected(n wire.SRQN) bool { return t.alive() && t.srq.xrc.number == n }

func (t *xrcTarget) Select(n wire.SRQN) error {
	t.srq = t.domain.srqs[n]
	if t.srq == nil {
		return fmt.Errorf("the XRC domain on %v has no shared receive queue %#x", t.node, n)
	}
	return nil
}

func (t *xrcTarget) Take(into *work.ReceiveRequest) bool { return t.alive() && t.srq.Take(into) }

func (t *xrcTarget) Credits() (int, bool) { return 0, false }

func (t *xrcTarget) Spans(into []memory.Span, sge work.SGE) ([]memory.Span, error) {
	return t.srq.Spans(into, sge)
}

// complete names the shared receive queue in place of the sender, as hardware does.
func (t *xrcTarget) complete(qp *QP, c *work.Completion) {
	if t.alive() {
		m := t.srq.xrc
		c.SrcQP = wire.QPN(m.number)
		qp.complete(m.cq, c)
		m.cq.publish()
	}
}

// pdFor returns the protection domain in which a peer's key must lie. An XRC peer
// may name any queue of the domain, and so reaches the PDs of them all.
func (qp *QP) pdFor(key wire.Key) *PD {
	if qp.target != nil {
		mk := qp.Context.Adapter.keys.mkeys[key.Index()]
		if mk != nil && qp.target.domain.pds[mk.pd] > 0 {
			return mk.pd
		}
	}
	return qp.PD
}
