package connectx

// This file adds to the test driver what Linux's MAD layer does.

import (
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/mgmttest"
	"github.com/softib/softib/internal/wire"
)

const (
	firstSpecialQP = 0x40
	mlxTransport   = 7
)

// madPort is the driver's side of a port.
type madPort struct {
	*fabric.Port
	g   *driver
	qps [2]*queuePair
}

// startMADs returns a port whose QP0 and QP1 are ready, and that is still closed.
func (g *driver) startMADs(num fabric.PortNum) *madPort {
	g.t.Helper()
	if g.dev.queues.specialQPs == 0 {
		g.do(cmdConfSpecialQP, args{modifier: firstSpecialQP})
	}
	p := &madPort{Port: g.dev.adapter.Node.Port(num), g: g}
	for i := range p.qps {
		p.qps[i] = g.newQP(firstSpecialQP+uint32(2*i)+uint32(num-1), mlxTransport)
		p.qps[i].connect(p.qps[i])
	}
	return p
}

// openPort opens a port, and answers the card's event as Linux's cache does.
func (g *driver) openPort(num fabric.PortNum) {
	g.t.Helper()
	g.do(cmdInitPort, args{modifier: uint32(num)})
	g.query(num, mad.AttrGUIDInfo, 0)
	g.settle()
}

// query returns an attribute, which the driver asks for by itself.
func (g *driver) query(num fabric.PortNum, id mad.Attribute, modifier uint32) []byte {
	g.t.Helper()
	request := mgmttest.Request(mad.ClassSubnLIDRouted, mad.Get, id, modifier, nil)
	return mad.MAD(g.do(cmdMADIFC, args{mailbox: request, modifier: uint32(num), opModifier: 3}).mailbox).Data()
}

// received returns the arguments of MAD_IFC for a MAD that came to port 1 from a LID.
func received(m mad.MAD, from wire.LID) args {
	return args{mailbox: m, modifier: uint32(from)<<16 | 1, opModifier: 4}
}

// modifyPort is mlx4_ib_modify_port.
func (g *driver) modifyPort(set, unset uint32) {
	g.t.Helper()
	mask := mad.PortCapabilityMask.Get(g.query(1, mad.AttrPortInfo, 1))
	g.do(cmdSetPort, args{mailbox: words(0, (mask|set)&^unset), modifier: 1})
	g.settle()
}

// headersFor is build_mlx_header. It returns the flags of the request too.
func (p *madPort) headersFor(to agent.Address, length int) (headers []byte, flags uint32) {
	slid, first, qp := uint32(to.PathBits), uint32(to.SL)<<20|2<<16|uint32(to.LID), uint32(1)
	if to.QPN == wire.QP0 {
		first, flags, qp = first|15<<28, 1<<17, 0
	}
	if to.LID == wire.PermissiveLID {
		slid, flags = uint32(wire.PermissiveLID), flags|1<<16
	}
	var grh []byte
	if to.Global {
		own, _ := p.GID(0)
		first, grh = first|1<<16, slices.Concat(words(6<<28, uint32(24+length)<<16|0x1b<<8|1), own[:], to.GID[:])
	}
	lrh := words(first, uint32(32+len(grh)+length)/4<<16|slid)
	return slices.Concat(lrh, grh, words(0x64<<24|uint32(p.PKey(to.PKeyIndex)), uint32(to.QPN), 0, uint32(to.QKey), qp)), flags | uint32(to.SL)<<8
}

// post puts a packet on QP0 or QP1.
func (p *madPort) post(qp wire.QPN, flags uint32, headers, payload []byte) {
	addr := p.g.alloc(len(payload) + 1)
	copy(p.g.bytes(addr, len(payload)), payload)
	p.qps[qp].write(opSend, flags, 0, inline(headers), sge(addr, len(payload), reservedLKey), inline(words(0)))
	p.qps[qp].ring()
}

// incoming is a receive's completion, and what it has stored.
type incoming struct {
	cqe
	grh []byte
	mad mad.MAD
}

func (in incoming) slid() wire.LID { return wire.LID(be.Uint16(in.cqe[14:])) }

// expect posts a receive, and returns the one MAD that comes once act has run, after so many sends have completed.
func (p *madPort) expect(qp wire.QPN, sends int, act func()) incoming {
	p.g.t.Helper()
	buffer := p.qps[qp].receive(wire.GRHLen + mad.Size)
	act()
	all := p.qps[qp].cq.want(make([]byte, sends+1)...)
	isReceive := func(e cqe) bool { return e[31]&0x40 == 0 }
	return incoming{all[slices.IndexFunc(all, isReceive)], buffer[:wire.GRHLen], buffer[wire.GRHLen:]}
}

// exchange sends a MAD, and returns the one that comes back.
func (p *madPort) exchange(to agent.Address, m mad.MAD) incoming {
	p.g.t.Helper()
	headers, flags := p.headersFor(to, len(m))
	return p.expect(to.QPN, 1, func() { p.post(to.QPN, flags, headers, m) })
}
