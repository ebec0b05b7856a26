package adapter

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// Receive implements fabric.Receiver.
func (a *Adapter) Receive(in *fabric.Port, t *wire.Train) {
	f := a.driver.fabric
	before := f.Delivered
	a.receive(in, t)
	if f.Delivered != before {
		in.CountPayload(t, f.Delivered-before)
	}
}

func (a *Adapter) receive(in *fabric.Port, t *wire.Train) {
	if len(t.Bursts) == 0 {
		return
	}
	if t.IsEthernet {
		a.receiveFrames(in, t)
		return
	}
	if t.RoCEv1 && !in.HasRoCEv1 {
		t.ReportDrop(fmt.Sprintf("it is RoCE v1, and %v has only v2: %s", in, adviseV2(in, t)))
		return
	}
	a.counters[in.Num].opcodes.Add(t)
	if t.DLID.IsMulticast() {
		a.receiveMulticast(in, t)
		return
	}
	if t.SLID == t.DLID && !t.IP {
		a.counters[in.Num].countLooped(t)
	}
	qp := a.qps[t.DestQP]
	switch {
	case t.Global && in.FindGID(t.GRH.DGID) < 0:
		t.ReportDrop(fmt.Sprintf("%v does not have the destination GID %v", in, t.GRH.DGID))
	case qp == nil:
		a.receiveInKernel(in, t)
	default:
		qp.receive(in, t)
	}
}

func (a *Adapter) receiveMulticast(in *fabric.Port, t *wire.Train) {
	if !t.Global || t.DestQP != wire.MulticastQPN || t.Service != wire.UD {
		t.ReportDrop("a multicast packet is UD, with a GRH, to QP 0xffffff")
		return
	}
	if a.Node.HasGuest && in.HasLID(t.SLID) && a.driver.OnGuestMulticast != nil {
		a.driver.OnGuestMulticast(t)
	}
	a.receiveMulticastInKernel(in, t)
	for _, qp := range a.groups.find(t.GRH.DGID) {
		isOwn := t.SrcQP == qp.Num && in.HasLID(t.SLID)
		if qp.port == in && !(isOwn && qp.NoOwnMulticast) {
			qp.receive(in, t)
		}
	}
}

func (qp *QP) receive(in *fabric.Port, t *wire.Train) {
	defer qp.recoverPanic()
	cause := qp.whyNotReceiving(t)
	if cause != "" {
		qp.Context.Adapter.dropUnclaimed(in, t, cause)
		return
	}
	if qp.Service == wire.DC {
		qp.receiveDC(in, t)
		return
	}
	if qp.Service == wire.UD && !qp.admitDatagram(in, t) || qp.Service != wire.UD && !qp.admitConnected(in, t) {
		return
	}
	if t.Bursts[0].Op.IsResponse() {
		if qp.Service.IsReliable() {
			qp.receiveResponses(t)
		}
	} else {
		qp.receiveRequests(in, t, &qp.responder)
	}
	qp.publish()
	if qp.Service.IsReliable() && !(qp.config.Timed && qp.needsNoTurnAfter(t)) {
		qp.Doorbell()
	}
}

func (qp *QP) receiveResponses(t *wire.Train) {
	last := &t.Bursts[len(t.Bursts)-1]
	if last.Op == wire.Ack && last.Syndrome.IsRNR() {
		qp.noteRNRNak()
	}
	qp.requester.Receive(t)
	if qp.link.flow != nil {
		qp.link.flow.Received(t)
	}
}

func (qp *QP) receiveRequests(in *fabric.Port, t *wire.Train, responder *transport.Responder) {
	if qp.Service.IsReliable() {
		qp.upstream = t.Origin
	}
	if qp.state == RTR && !qp.established && qp.Service != wire.UD && qp.Service != wire.DC { // see rvt_comm_est in qib_rc_rcv
		qp.established = true
		qp.Context.raise(Event{Type: CommEstablished, QP: qp})
		if qp.OnEstablished != nil {
			qp.OnEstablished()
		}
	}
	from := &qp.Context.Adapter.driver.receiveTemplate
	from.SrcQP, from.SL, from.PKeyIndex, from.Flags = qp.destQP, t.SL, qp.pkeyIndex, 0
	from.SLID, from.PathBits = 0, 0
	if !in.IsRoCE() {
		from.SLID, from.PathBits = t.SLID, in.PathBits(t.DLID)
	}
	if qp.Service == wire.UD {
		from.SrcQP = t.SrcQP
		if t.Global {
			from.Flags = work.HasGRH
		}
		if in.IsRoCE() {
			from.SL = rocePacketType(&t.Route)
		}
	} else if qp.Service == wire.DC {
		from.SrcQP = t.SrcQP
	} else if qp.Context.Adapter.Model.NoConnectedSource {
		from.SrcQP, from.PKeyIndex = work.UndefinedQPN, work.UndefinedPKeyIndex
	}
	responder.Receive(t, from)
}

// whyNotReceiving checks a train's service and the queue pair's state, as check_type_state in rxe_recv.c does.
func (qp *QP) whyNotReceiving(t *wire.Train) string {
	switch {
	case t.Service != qp.Service:
		return fmt.Sprintf("%v is %v, not %v", qp, qp.Service, t.Service)
	case qp.state == Error:
		return fmt.Sprintf("%v is in ERR, since %s", qp, qp.errorCause)
	case qp.state < RTR:
		return fmt.Sprintf("%v is in %v, and takes packets only from RTR on", qp, qp.state)
	case qp.path.isRetired:
		return fmt.Sprintf("%v takes no packets, since %s", qp, qp.path.whyRetired())
	}
	return ""
}

// admitDatagram checks the keys, as check_keys in rxe_recv.c does.
func (qp *QP) admitDatagram(in *fabric.Port, t *wire.Train) bool {
	if !qp.admitPortAndPKey(in, t) {
		return false
	}
	if t.QKey != qp.qkey {
		in.CountViolation(fabric.BadQKey, t)
		t.ReportDrop(fmt.Sprintf("it has Q_Key %v, and %v has %v", t.QKey, qp, qp.qkey))
		return false
	}
	return true
}

// admitConnected checks the path and follows a migration, as qib_ruc_check_hdr does.
func (qp *QP) admitConnected(in *fabric.Port, t *wire.Train) bool {
	if qp.migration == Armed && t.Migrated && !qp.followMigration(in, t) || !qp.admitPortAndPKey(in, t) {
		return false
	}
	if !qp.path.leadsTo(t) {
		t.ReportDrop(qp.whyNotPeer(t))
		return false
	}
	if qp.Context.Adapter.Model.RDMAVT && !qp.admitGRH(&qp.path, t) {
		return false
	}
	if qp.migration == Rearm && !t.Migrated { // the peer has an alternate path too
		qp.migration = Armed
	}
	return true
}

func (qp *QP) admitPortAndPKey(in *fabric.Port, t *wire.Train) bool {
	if in != qp.port {
		t.ReportDrop(fmt.Sprintf("%v is on port %d, and the packet came to port %d", qp, qp.port.Num, in.Num))
		return false
	}
	own := in.PKey(int(qp.pkeyIndex))
	if own.Admits(t.PKey) {
		return true
	}
	in.CountViolation(fabric.BadPKey, t)
	rule := "they are of different partitions"
	if own.Partition() == t.PKey.Partition() && own.Partition() != 0 {
		rule = "two limited members cannot talk"
	}
	t.ReportDrop(fmt.Sprintf("it has P_Key %v and %v has %v: %s", t.PKey, qp, own, rule))
	return false
}

// leadsTo reports whether a train came from the far end of the path.
func (p *path) leadsTo(t *wire.Train) bool {
	if t.IP {
		return t.GRH.SGID == p.DGID && t.GRH.DGID == p.sgid && t.RoCEv1 == p.isV1
	}
	return t.SLID == p.dlid
}

func (qp *QP) whyNotPeer(t *wire.Train) string {
	if !t.IP {
		return fmt.Sprintf("%v is connected to LID %d, and the packet came from LID %d", qp, qp.path.dlid, t.SLID)
	}
	if t.RoCEv1 != qp.path.isV1 {
		version := map[bool]int{true: 1, false: 2}
		return fmt.Sprintf("%v is connected by RoCE v%d (GID index %d), and the packet is RoCE v%d: both ends must use the same version, such as v2 with %s of %v",
			qp, version[qp.path.isV1], qp.path.GIDIndex, version[t.RoCEv1], qp.port.SuggestGID(qp.path.sgid.IsIPv4()), qp.port)
	}
	return fmt.Sprintf("%v is connected from %v (GID index %d) to %v, and the packet went from %v to %v: both ends must use the same GID index",
		qp, qp.path.sgid.Addr(), qp.path.GIDIndex, qp.path.DGID.Addr(), t.GRH.SGID.Addr(), t.GRH.DGID.Addr())
}

// rocePacketType is what a ConnectX reports in place of a datagram's service level,
// which RoCE lacks. UCX reads it to find the destination address in the header.
func rocePacketType(r *wire.Route) wire.SL {
	const grh, ipv6, ipv4, udp = 0, 1, 2, 8
	switch {
	case r.RoCEv1:
		return grh
	case r.GRH.DGID.IsIPv4():
		return udp | ipv4
	}
	return udp | ipv6
}

// adviseV2 names the GID that the sender of a train of RoCE v1 should use.
func adviseV2(in *fabric.Port, t *wire.Train) string {
	source := in.Node.Fabric.Neighbour(t.GRH.SGID)
	if source == nil {
		return "use a GID of v2"
	}
	return fmt.Sprintf("use %s of %v", source.SuggestGID(t.GRH.SGID.IsIPv4()), source)
}
