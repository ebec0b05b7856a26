// Package mgmttest is a small fabric in virtual time, for tests of the MAD layer and its agents.
package mgmttest

import (
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/wire"
)

// Timeout is how long Ask waits.
const Timeout = time.Millisecond

// Line is two adapters with two switches between them, all Active and routed:
//
//	A [1]-[1] Near [2]-[3] Far [4]-[1] B
//
// Their LIDs are 1 to 4, and A is the manager's.
type Line struct {
	T         testing.TB
	Loop      *loop.Loop
	Layer     *agent.Layer
	A, B      *fabric.Port
	Near, Far *fabric.Node
}

// NewLine returns a line whose every port can train to best.
func NewLine(t testing.TB, layer fabric.LinkLayer, best wire.Rate) *Line {
	f := fabric.New(loop.NewVirtual(), layer)
	add := func(kind fabric.NodeType, name string, ports int) *fabric.Node {
		guid := wire.GUID(len(f.Nodes)+1) << 8
		n := f.AddNode(fabric.NodeInfo{Kind: kind, GUID: guid, Name: name, Description: name}, ports)
		for i := range n.Ports {
			n.Ports[i].MaxRate = best
		}
		end := n.Ports[1].EndPort()
		end.LID, end.SMLID = wire.LID(len(f.Nodes)), 1
		return n
	}
	l := &Line{T: t, Loop: f.Loop}
	l.A = add(fabric.Adapter, "a", 2).Port(1)
	l.Near, l.Far = add(fabric.Switch, "near", 20), add(fabric.Switch, "far", 20)
	l.B = add(fabric.Adapter, "b", 2).Port(1)
	for _, cable := range [][2]*fabric.Port{{l.A, l.Near.Port(1)}, {l.Near.Port(2), l.Far.Port(3)}, {l.Far.Port(4), l.B}} {
		fabric.Connect(cable[0], cable[1])
		cable[0].SetState(fabric.Active)
		cable[1].SetState(fabric.Active)
	}
	l.Near.Tables.LFT, l.Near.Tables.LFTTop = []fabric.PortNum{fabric.NoRoute, 1, 0, 2, 2}, 4
	l.Far.Tables.LFT, l.Far.Tables.LFTTop = []fabric.PortNum{fabric.NoRoute, 3, 3, 0, 4}, 4
	l.Layer = agent.New(f)
	return l
}

// Register opens an agent, which must succeed.
func (l *Line) Register(p *fabric.Port, r agent.Registration) *agent.Agent {
	l.T.Helper()
	a, err := l.Layer.Register(p, r)
	if err != nil {
		l.T.Fatal(err)
	}
	return a
}

// Ask sends a request from A, and returns the response or why there was none.
func (l *Line) Ask(to agent.Address, request mad.MAD) (response mad.MAD, err error) {
	l.T.Helper()
	qp := wire.QP1
	if request.Class().IsSMP() {
		qp = wire.QP0
	}
	a := l.Register(l.A, agent.Registration{QP: qp})
	defer a.Close()
	l.Loop.Do(func() {
		_, err = a.Send(to, request, agent.Wait{Timeout: Timeout, Done: func(m *agent.Message, failure error) {
			err = failure
			if err == nil {
				response = slices.Clone(m.MAD)
			}
		}})
	})
	if response == nil {
		l.Loop.Advance(Timeout)
	}
	return response, err
}

// Request returns a MAD of class version 1, with data after the class's headers.
func Request(class mad.Class, method mad.Method, id mad.Attribute, modifier uint32, data []byte) mad.MAD {
	m := make(mad.MAD, mad.Size).Init(class, 1, method, id, modifier)
	copy(m.Data(), data)
	return m
}

// Direct makes a directed-route SMP leave by the given ports, with no part routed by LID.
func Direct(m mad.MAD, ports []uint8) {
	mad.HopCount.Set(m, uint8(len(ports)))
	mad.DrSLID.Set(m, wire.PermissiveLID)
	mad.DrDLID.Set(m, wire.PermissiveLID)
	copy(mad.InitialPath.Of(m)[1:], ports)
}
