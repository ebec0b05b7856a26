package adapter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

const (
	// maxDCConnections is how many initiators one DCT serves at the same moment. Others retry, as after a loss.
	maxDCConnections = 1 << 14
	// spareDCConnections is how many ended connections a DCT keeps, so that a new one takes no memory.
	spareDCConnections = 16
	// dctTick is how often a DCT that has connections looks for initiators that have gone.
	dctTick = time.Second
	// dctPatience is how long a connection may be silent, beyond the time that its initiator's retries take.
	dctPatience = 10 * time.Second
	// anyRoom is the room of a DCT whose link takes no time.
	anyRoom = -1
)

// dct is a DC target. It has a responder for each initiator that is connected, and leaves its queue pair's own unused.
type dct struct {
	*host
	key         uint64
	connections map[dciAddress]*dcConnection
	due         []*dcConnection // those that may have something to send
	spare       []*dcConnection
	ticker      loop.Timer
}

type dciAddress struct {
	lid wire.LID
	qpn wire.QPN
}

// dcConnection is a DCT as the responder for one initiator sees it: a transport.Host.
type dcConnection struct {
	*host
	responderEnv transport.Env
	responder    transport.Responder
	peer         dciAddress
	header       wire.DCETH
	route        wire.Route  // back to the initiator
	origin       wire.Origin // of its latest request
	silence      time.Duration
	refusal      string // why it takes no more requests
	ackDue       bool   // the connect has yet to be answered
	isDue, ended bool
}

func newDCT(qp *QP, key uint64) *dct {
	d := &dct{host: (*host)(qp), key: key, connections: map[dciAddress]*dcConnection{}}
	d.ticker.Fire = d.tick
	return d
}

func (d *dct) receive(in *fabric.Port, t *wire.Train) {
	c := d.connections[dciAddress{t.SLID, t.SrcQP}]
	isCurrent := c != nil && t.DC.Initiator == c.header.Initiator
	op := t.Bursts[0].Op
	switch {
	case op.IsResponse():
		t.ReportDrop(fmt.Sprintf("%v is a DCT, and has sent no request", d))
	case op == wire.Disconnect && isCurrent:
		d.end(c, "its DC initiator left in the middle of the message")
	case op == wire.Disconnect:
	case op == wire.Connect && isCurrent:
		c.ackDue = true
		d.noteRequest(c, t)
	case op == wire.Connect && (c == nil || int32(t.DC.Initiator-c.header.Initiator) > 0):
		d.accept(t, c)
	// The target's number keeps a late copy of a connect, and of the requests after it, from being carried out again.
	case !isCurrent || t.DC.Target != c.header.Target:
		t.ReportDrop(fmt.Sprintf("%v has no such DC connection: it has ended", d))
	case c.refusal != "":
		t.ReportDrop(fmt.Sprintf("%v has closed the DC connection, since it %s", d, c.refusal))
	default:
		d.noteRequest(c, t)
		d.qp().receiveRequests(in, t, &c.responder)
	}
}

func (d *dct) noteRequest(c *dcConnection, t *wire.Train) {
	c.origin, c.silence = t.Origin, 0
	if !c.isDue {
		c.isDue, d.due = true, append(d.due, c)
	}
}

// accept opens a connection, in place of any that the initiator had before.
func (d *dct) accept(t *wire.Train, old *dcConnection) {
	if old != nil {
		d.end(old, "its DC initiator began a new connection in the middle of the message")
	}
	c, err := d.newConnection()
	if err != nil {
		t.ReportDrop(err.Error())
		return
	}
	a := d.Context.Adapter
	c.peer, c.header, c.route = dciAddress{t.SLID, t.SrcQP}, t.DC, d.routeBack(t)
	c.header.Target = a.driver.newConnectionNumber()
	c.ackDue, c.ended, c.refusal = true, false, ""
	c.responder.Restart(t.Bursts[0].PSN)
	if t.DC.Key == d.key {
		d.env.Counters.DCConnects++
	} else {
		c.refusal = fmt.Sprintf("does not have the DC access key %#x", t.DC.Key)
	}
	d.connections[c.peer] = c
	d.noteRequest(c, t)
	if !d.ticker.Running() {
		a.loop.Set(&d.ticker, dctTick)
	}
}

func (d *dct) newConnection() (*dcConnection, error) {
	last := len(d.spare) - 1
	if last >= 0 {
		c := d.spare[last]
		d.spare = d.spare[:last]
		return c, nil
	}
	if len(d.connections) >= maxDCConnections {
		return nil, fmt.Errorf("%v already serves %d DC initiators, which is its limit", d, len(d.connections))
	}
	if err := quota.CheckHeap(); err != nil {
		return nil, err
	}
	c := &dcConnection{host: d.host, responderEnv: d.env}
	c.responderEnv.Host, c.responderEnv.Interceptor = c, nil
	c.responder.Init(&c.responderEnv, d.SRQ)
	return c, nil
}

// routeBack returns the way to a train's sender. The DCT's own address gives what the train cannot: see mlx5_ib_modify_dct.
func (d *dct) routeBack(t *wire.Train) wire.Route {
	r := t.Route
	r.SLID, r.DLID = t.DLID, t.SLID
	r.GRH.SGID, r.GRH.DGID = t.GRH.DGID, t.GRH.SGID
	r.GRH.HopLimit, r.GRH.TrafficClass, r.GRH.FlowLabel = d.path.HopLimit, d.path.TrafficClass, d.path.FlowLabel
	return r
}

// end forgets a connection. A receive that it had begun to fill goes back to the program.
func (d *dct) end(c *dcConnection, cause string) {
	delete(d.connections, c.peer)
	c.ended, c.origin = true, nil
	c.responder.Stop(cause)
	if len(d.spare) < spareDCConnections {
		d.spare = append(d.spare, c)
	}
}

// step sends a train to each initiator that is owed one, and reports whether any is owed more.
func (d *dct) step(room int) (again bool) {
	d.due = slices.DeleteFunc(d.due, func(c *dcConnection) bool {
		c.isDue = !c.ended && c.step(room)
		return !c.isDue
	})
	return len(d.due) > 0
}

// all lists the connections, oldest first.
func (d *dct) all() []*dcConnection {
	return slices.SortedFunc(maps.Values(d.connections), func(a, b *dcConnection) int { return cmp.Compare(a.header.Target, b.header.Target) })
}

// tick ends the connections whose initiators must have given up. It counts ticks and not time, so a daemon that was held up ends none.
func (d *dct) tick() {
	a := d.Context.Adapter
	for _, c := range d.all() {
		if c.awaitsLinks() {
			c.silence = 0
		} else if !a.frozen {
			c.silence += dctTick
		}
		if c.silence > dctPatience+time.Duration(c.header.RetryCount+1)*c.header.Timeout.Duration() {
			d.end(c, "its DC initiator fell silent in the middle of the message")
		}
	}
	d.qp().publish()
	if len(d.connections) > 0 {
		a.loop.Set(&d.ticker, dctTick)
	}
}

// awaitsLinks reports whether links take time and the initiator still has the connection. Its timeouts wait for
// slow links, so its silence says nothing.
func (c *dcConnection) awaitsLinks() bool {
	if !c.config.Timed {
		return false
	}
	peer := QPAt(c.port.Trace(c.peer.lid), c.peer.qpn)
	if peer == nil || peer.Context.Adapter.frozen {
		return false
	}
	d, isDCI := peer.env.Host.(*dci)
	return isDCI && d.connection != disconnected && d.header.Initiator == c.header.Initiator
}

// stop is for a DCT that enters ERR, which only the loss of its CQ, its SRQ or its adapter brings about.
func (d *dct) stop(cause string) {
	for _, c := range d.all() {
		c.responder.Stop(cause)
	}
}

func (d *dct) close() {
	d.Context.Adapter.loop.Stop(&d.ticker)
	d.connections, d.due, d.spare = nil, nil, nil
}

// step sends one train, and reports whether there is another.
func (c *dcConnection) step(room int) bool {
	switch {
	case c.ackDue:
		c.answerConnect()
	case !c.responder.HasResponses():
	case room == anyRoom:
		c.responder.Step()
	default:
		c.responder.StepWithin(room)
	}
	return c.responder.HasResponses()
}

func (c *dcConnection) answerConnect() {
	out := &c.Context.Adapter.driver.connectAck
	out[0] = wire.Burst{Op: wire.ConnectAck, Flags: wire.Only, PSN: c.responder.PSN(), Syndrome: wire.AckWithoutCredits}
	c.ackDue = false
	nakCause := ""
	if c.refusal != "" {
		out[0].Syndrome, nakCause = wire.NakRemoteAccess, fmt.Sprintf("%v %s", c, c.refusal)
	}
	c.Respond(out[:], nakCause)
}

// Respond implements transport.Host.
func (c *dcConnection) Respond(bursts []wire.Burst, nakCause string) {
	t := c.train(bursts, c.origin)
	t.Route, t.DestQP, t.DC, t.NakCause = c.route, c.peer.qpn, c.header, nakCause
	c.silence = 0
	c.port.Send(t)
}

// Fail implements transport.Host. It costs only the connection: the DCT goes on serving the others.
func (c *dcConnection) Fail(f transport.Failure, cause string) {
	c.refusal = cause
	if f == transport.ReceiveFailed { // its completion has explained it
		c.refusal = "found that " + cause
		return
	}
	c.Context.record(why.Warning, c.Num, fmt.Sprintf("the DCT closed its connection with qp %v, and stays in RTR: it %s", c.peer.qpn, cause))
}
