package verbs

import (
	"cmp"
	"math/rand/v2"

	"github.com/softib/softib/internal/cm/rdmacm"
)

// Endpoint is what a peer must know to reach a queue pair. Send it there by any means.
type Endpoint struct {
	QPN  QPN
	PSN  PSN // the first that it sends
	LID  LID // 0 on RoCE
	GID  GID
	MTU  int
	QKey QKey // for UD
	// MaxReads is how many READs and atomics it serves at once. With 0, Connect takes it to match its own end.
	MaxReads int
}

const (
	defaultHopLimit = 64
	defaultReads    = 16
)

func (qp *QP) maxReads() int { return min(defaultReads, qp.device.info.MaxReads) }

// Address returns the way to the endpoint from a local port.
func (e Endpoint) Address(port int) Address {
	if e.LID != 0 {
		return Address{Port: port, LID: e.LID}
	}
	return Address{Port: port, GID: e.GID, GIDIndex: AnyGID, HopLimit: defaultHopLimit}
}

// Bind puts a queue pair that is in RESET on a port, or with 0 on the first active one, and in the
// partition of P_Key index 0. It can then take receives. RC and UC are left in INIT, and
// allow the peer whatever a region allows. UD is ready to send, with the Q_Key of rdma_cm.
// In libibverbs: ibv_modify_qp to INIT.
func (qp *QP) Bind(port int) (Endpoint, error) {
	info, err := qp.device.Port(port)
	if err != nil {
		return Endpoint{}, err
	}
	e := Endpoint{QPN: qp.num, PSN: rand.N[PSN](1 << 24), LID: info.LID, GID: info.GIDs[0], MTU: info.MTU, MaxReads: qp.maxReads()}
	if info.LinkLayer == RoCE && !info.IP.IsUnspecified() {
		e.GID = info.IP.As16()
	}
	const toInit = AttrState | AttrPort | AttrPKeyIndex
	attr := QPAttr{Port: info.Port, Access: RemoteWrite | RemoteRead | RemoteAtomic | RemoteFlush, SendPSN: e.PSN}
	if qp.kind == UD {
		e.QKey = QKey(rdmacm.UDPQKey)
		attr.QKey = e.QKey
		err = qp.advance(attr, StateInit, toInit|AttrQKey, AttrState, AttrState|AttrSendPSN)
	} else {
		err = qp.advance(attr, StateInit, toInit|AttrAccess)
	}
	if err != nil {
		return Endpoint{}, err
	}
	return e, nil
}

// advance makes one transition for each mask, to the state first and then on through the next ones.
func (qp *QP) advance(attr QPAttr, first QPState, masks ...AttrMask) error {
	for i, mask := range masks {
		attr.State = first + QPState(i)
		if err := qp.Modify(attr, mask); err != nil {
			return err
		}
	}
	return nil
}

// Connect takes an RC or UC queue pair from INIT to RTS, given its own endpoint from Bind
// and the peer's. RC gives up after 8 tries of 67 ms each, waits for receives for ever, and
// has up to 16 READs in flight, or as many as both devices allow. In libibverbs: ibv_modify_qp to RTR and then to RTS.
func (qp *QP) Connect(own, peer Endpoint) error {
	const op = "connect a queue pair"
	attr, err := qp.Query()
	switch {
	case err != nil:
		return err
	case qp.kind == UD:
		return invalid(op, "qp %#x is UD, and has no connection", qp.num)
	case attr.State != StateInit:
		return invalid(op, "qp %#x is in %v, and must be in INIT, where Bind leaves it", qp.num, attr.State)
	}
	reads := qp.maxReads()
	attr = QPAttr{
		Path: peer.Address(attr.Port), PathMTU: min(own.MTU, peer.MTU), DestQP: peer.QPN, ReceivePSN: peer.PSN, SendPSN: own.PSN,
		Timeout: 14, RetryCount: 7, RNRRetry: 7, MinRNRTimer: 12,
		MaxReads: min(reads, cmp.Or(peer.MaxReads, reads)), MaxDestReads: reads,
	}
	rtr, rts := AttrState|AttrPath|AttrPathMTU|AttrDestQP|AttrReceivePSN, AttrState|AttrSendPSN
	if qp.kind == RC {
		rtr, rts = rtr|AttrMaxDestReads|AttrMinRNRTimer, rts|AttrTimeout|AttrRetryCount|AttrRNRRetry|AttrMaxReads
	}
	return qp.advance(attr, StateRTR, rtr, rts)
}
