package adapter

import (
	"cmp"
	"fmt"
	"syscall"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// QPAttr holds a queue pair's attributes, as in struct ibv_qp_attr.
type QPAttr struct {
	State, CurrentState State
	NotifySQD           bool // raise SQDrained
	Draining            bool // from Query only
	Access              work.Access
	PKeyIndex           uint16
	Port                fabric.PortNum
	QKey                wire.QKey
	Path                AHAttr
	PathMTU             wire.MTU
	DestQP              wire.QPN
	SendPSN, ReceivePSN wire.PSN
	Timeout             wire.Timeout
	RetryCount          uint8
	RNRRetry            uint8
	MinRNRTimer         wire.RNRTimer
	MaxRdAtomic         uint8
	MaxDestRdAtomic     uint8
	Migration           Migration

	// AttrAlternate sets these four.
	AltPath      AHAttr
	AltPort      fabric.PortNum
	AltPKeyIndex uint16
	AltTimeout   wire.Timeout
}

// qpChange is a Modify that has been checked, and so cannot fail.
type qpChange struct {
	*QPAttr
	mask      AttrMask
	port      *fabric.Port
	path      path
	alternate *alternate
}

func (c *qpChange) has(m AttrMask) bool { return c.mask&m != 0 }

// Modify changes the state and the attributes in mask. If any is invalid it changes nothing: see ibv_modify_qp(3).
func (qp *QP) Modify(attr *QPAttr, mask AttrMask) error {
	if err := qp.Context.checkFault("modify_qp", qp); err != nil {
		return err
	}
	next := qp.state
	if mask&AttrState != 0 {
		next = attr.State
	}
	mask, err := qp.checkTransition(next, mask)
	return qp.modify(attr, mask, next, err)
}

// modify makes a change whose transition has been checked, unless that gave an error.
func (qp *QP) modify(attr *QPAttr, mask AttrMask, next State, err error) error {
	c := qpChange{QPAttr: qp.withRDMAVTPathMTU(attr), mask: mask, port: qp.port, alternate: qp.alternate}
	if err == nil {
		err = cmp.Or(qp.checkRDMAVTChange(attr, mask, next), qp.checkRXERanges(&c), qp.checkValues(&c, next), qp.checkPaths(&c))
	}
	if err != nil {
		return fmt.Errorf("modify qp %v from %v to %v: %w", qp.Num, qp.state, next, err)
	}
	qp.clampAttributes(&c)
	qp.apply(&c)
	qp.enterState(next, &c)
	return nil
}

// checkValues holds the attributes to the adapter's limits, as _mlx4_ib_modify_qp and rvt_modify_qp do.
func (qp *QP) checkValues(c *qpChange, next State) error {
	a := qp.Context.Adapter
	for _, v := range [...]struct {
		attr         AttrMask
		name         string
		value, limit int
	}{
		{AttrPKeyIndex, "pkey_index", int(c.PKeyIndex), a.Node.PKeyTableLen - 1},
		{AttrAlternate, "alt_pkey_index", int(c.AltPKeyIndex), a.Node.PKeyTableLen - 1},
		{AttrMaxRdAtomic, "max_rd_atomic", int(c.MaxRdAtomic), a.Model.MaxQPInitRdAtom},
		{AttrMaxDestRdAtomic, "max_dest_rd_atomic", int(c.MaxDestRdAtomic), a.Model.MaxQPRdAtom},
		{AttrMigration, "path_mig_state", int(c.Migration), int(Armed)},
	} {
		if c.has(v.attr) && v.value > v.limit {
			return a.checkRange(v.name, v.value, v.limit)
		}
	}
	switch {
	// Linux's drivers take cur_qp_state on trust and check the transition from there. softib refuses a wrong one.
	case c.has(AttrCurrentState) && c.CurrentState != qp.state:
		return invalid("cur_qp_state says %v", c.CurrentState)
	case c.has(AttrPathMTU) && !c.PathMTU.Valid(): // see get_pmtu_from_attr in rvt_modify_qp
		return invalid("path_mtu is %d, and must be one of IBV_MTU_256 to IBV_MTU_4096", c.PathMTU)
	case c.has(AttrQKey) && c.QKey&wire.ControlledQKey != 0 && !qp.Context.Privileged: // see modify_qp in uverbs_cmd.c
		return why.Errorf(syscall.EPERM, "the Q_Key %v has its high bit set, which takes CAP_NET_RAW", c.QKey)
	case qp.draining && next != Reset && next != Error: // see __qp_chk_state in rxe_qp.c, which allows only ERR
		return invalid("its send queue has not drained yet")
	case c.has(AttrAlternate), c.has(AttrMigration) && c.Migration != Migrated: // see IBV_DEVICE_AUTO_PATH_MIG in ibv_modify_qp(3)
		return a.requireCapability(model.CapAutoPathMig, "automatic path migration")
	}
	return nil
}

// checkPaths resolves the paths. The checks of port numbers follow modify_qp in Linux's uverbs_cmd.c.
func (qp *QP) checkPaths(c *qpChange) (err error) {
	a := qp.Context.Adapter
	if c.has(AttrPort) {
		if c.port, err = a.Port(c.Port); err != nil {
			return err
		}
	}
	if c.has(AttrPKeyIndex) && c.port != nil { // a RoCE port's table may be shorter than the adapter's longest
		if err := a.checkRange("pkey_index", int(c.PKeyIndex), c.port.PKeyTableLen()-1); err != nil {
			return err
		}
	}
	resolve := a.resolve
	if qp.Service == wire.DC {
		resolve = a.resolveSource
	}
	if c.has(AttrPath) {
		if c.path, err = resolve(c.Path); err != nil {
			return err
		}
	} else {
		c.path = qp.path
	}
	if c.path.port != nil && c.path.port != c.port {
		return invalid("ah_attr.port_num is %d, and the queue pair is on port %d", c.path.Port, c.port.Num)
	}
	if c.has(AttrPath) && c.path.dlid.IsMulticast() { // see rvt_modify_qp
		return invalid("a connection's destination cannot be a multicast group")
	}
	if c.has(AttrPathMTU) && c.PathMTU > c.port.MaxMTU { // see rxe_qp_chk_attr
		return invalid("path_mtu is %d bytes, and %v takes at most %d", c.PathMTU.Bytes(), c.port, c.port.MaxMTU.Bytes())
	}
	if c.has(AttrAlternate) {
		c.alternate = &alternate{pkeyIndex: c.AltPKeyIndex}
		if c.alternate.path, err = a.resolve(c.AltPath); err != nil {
			return fmt.Errorf("the alternate path: %w", err)
		}
		if c.port.IsRoCE() || c.alternate.port.IsRoCE() { // see Linux's _ib_modify_qp
			return invalid("Linux allows an alternate path only on InfiniBand, and not on RoCE")
		}
		if c.AltPort != c.AltPath.Port {
			return invalid("alt_port_num is %d, and alt_ah_attr.port_num is %d", c.AltPort, c.AltPath.Port)
		}
	}
	if c.has(AttrMigration) && c.Migration != Migrated && c.alternate == nil { // softib's own: there is no path to migrate to
		return invalid("path migration cannot be armed before an alternate path is loaded")
	}
	return nil
}

func assign[T any](c *qpChange, attr AttrMask, field *T, value T) {
	if c.has(attr) {
		*field = value
	}
}

func (qp *QP) apply(c *qpChange) {
	qp.path, qp.alternate = c.path, c.alternate
	if c.port != nil {
		qp.usePort(c.port)
	}
	assign(c, AttrAccess, &qp.config.Access, c.Access)
	assign(c, AttrPKeyIndex, &qp.pkeyIndex, c.PKeyIndex)
	assign(c, AttrQKey, &qp.qkey, c.QKey)
	assign(c, AttrPathMTU, &qp.config.MTU, c.PathMTU)
	assign(c, AttrDestQP, &qp.destQP, c.DestQP&wire.MulticastQPN)
	assign(c, AttrTimeout, &qp.config.Timeout, c.Timeout)
	assign(c, AttrRetryCount, &qp.config.RetryCount, c.RetryCount)
	assign(c, AttrRNRRetry, &qp.config.RNRRetry, c.RNRRetry)
	assign(c, AttrMinRNRTimer, &qp.config.MinRNRTimer, c.MinRNRTimer)
	assign(c, AttrMaxRdAtomic, &qp.config.MaxRdAtomic, c.MaxRdAtomic)
	assign(c, AttrMaxDestRdAtomic, &qp.config.MaxDestRdAtomic, c.MaxDestRdAtomic)
	if c.has(AttrMigration) && c.Migration == Migrated && qp.migration == Armed { // see rvt_modify_qp
		qp.migrate()
	}
	assign(c, AttrMigration, &qp.migration, c.Migration)
	if c.has(AttrMigration) && qp.alternate != nil {
		qp.alternate.refused = false
	}
	qp.openFlow()
}

func (qp *QP) usePort(port *fabric.Port) {
	qp.port, qp.env.Counters = port, &qp.Context.Adapter.counters[port.Num].Counters
	if qp.Service == wire.UD && qp.state < RTS { // from then on, fetched requests rely on it
		qp.config.MTU = port.MTU
	}
}

// enterState starts and stops the transport's halves for a new state. PSNs keep their low 24 bits, as in _ib_modify_qp.
func (qp *QP) enterState(next State, c *qpChange) {
	from := qp.state
	switch {
	case next == Error:
		qp.enterError("its program moved it to ERR")
		qp.publish()
		return
	case next == Reset:
		qp.reset()
	case next == from:
	case next == RTR:
		qp.responder.Start(c.ReceivePSN.Add(0))
	case next == RTS && from == RTR:
		qp.requester.Start(c.SendPSN.Add(0))
	case next == RTS:
		if from == SQE { // what was posted there must not be sent now
			qp.requester.FlushPosted()
		}
		if qp.state == Error { // that overran the completion queue
			return
		}
		qp.requester.Resume()
		qp.Doorbell()
	case next == SQD:
		qp.requester.Drain()
		qp.draining, qp.notifySQD = true, c.has(AttrNotifySQD) && c.NotifySQD
		qp.Doorbell()
	}
	qp.setState(next)
}

func (qp *QP) reset() {
	qp.closeDC()
	qp.requester.Reset()
	qp.responder.Reset()
	if qp.SRQ == nil {
		qp.ReceiveQueue.Clear()
		qp.receives.pending = 0
	}
	qp.stopPacing()
	qp.pace = pace{}
	qp.closeFlow()
	qp.Context.Adapter.loop.Stop(&qp.timer)
	qp.clearAttributes()
	qp.restartOccupancy()
}

func (qp *QP) clearAttributes() {
	qp.config = transport.Config{Service: qp.Service, MTU: wire.MTU256, SignalAll: qp.SignalAll, SendDepth: qp.SendQueue.Depth(), Scatter: qp.config.Scatter}
	hca := &qp.Context.Adapter.Model
	qp.config.Features = hca.Features
	qp.config.Offloads = hca.Capabilities&model.CapIPoIBOffloads != 0
	qp.config.MessageSize, qp.config.ReadSGEs = hca.MaxMsgSize, hca.MaxSGERd
	if qp.IsDCT() { // it has no such attribute
		qp.config.MaxDestRdAtomic = uint8(hca.MaxQPRdAtom)
	}
	qp.port, qp.pkeyIndex, qp.qkey, qp.destQP, qp.path = nil, 0, 0, 0, path{}
	qp.alternate, qp.migration, qp.upstream = nil, Migrated, nil
	qp.established, qp.draining, qp.notifySQD = false, false, false
}

// ScatterToCQE has a new queue pair deliver short data in its completions. Its CQs must be able to hold that.
func (qp *QP) ScatterToCQE(sizes transport.ScatterToCQE) { qp.config.Scatter = sizes }

// Query returns the attributes as they are now.
func (qp *QP) Query() QPAttr {
	c := &qp.config
	attr := QPAttr{
		State: qp.state, CurrentState: qp.state, NotifySQD: qp.notifySQD, Draining: qp.draining, Access: c.Access,
		PKeyIndex: qp.pkeyIndex, QKey: qp.qkey, Path: qp.path.AHAttr, PathMTU: c.MTU, DestQP: qp.destQP,
		SendPSN: qp.requester.PSN(), ReceivePSN: qp.responder.PSN(), Timeout: c.Timeout, RetryCount: c.RetryCount,
		RNRRetry: c.RNRRetry, MinRNRTimer: c.MinRNRTimer, MaxRdAtomic: c.MaxRdAtomic, MaxDestRdAtomic: c.MaxDestRdAtomic, Migration: qp.migration,
	}
	if qp.port != nil {
		attr.Port = qp.port.Num
	}
	alt := qp.alternate
	if alt != nil {
		attr.AltPath, attr.AltPort, attr.AltPKeyIndex, attr.AltTimeout = alt.AHAttr, alt.Port, alt.pkeyIndex, alt.timeout
	}
	return attr
}
