package rdmacm

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// UDPQKey is the Q_Key that every port space but IPoIB's uses unless told otherwise.
const UDPQKey wire.QKey = 0x01234567

// QPAttr returns the attributes that move the ID's QP to a state. Until a peer is known, and for datagrams,
// there are only those for INIT. It follows rdma_init_qp_attr.
func (id *ID) QPAttr(to adapter.State) (attr adapter.QPAttr, mask adapter.AttrMask, err error) {
	switch {
	case id.port == nil:
		err = why.Errorf(unix.EINVAL, "the rdma_cm id has no adapter yet: bind it to an address of one, or resolve an address")
	case id.state == StateListen && id.qpType != cm.UD: // Linux's rdma_init_qp_attr asks the listening CM ID, which has none
		err = why.Errorf(unix.EINVAL, "a listening rdma_cm id takes no QP: make the QP on the id that comes with a connection request")
	case id.conn == nil || id.qpType == cm.UD:
		attr, mask, err = id.unconnectedAttr(to)
	default:
		attr, mask, err = id.conn.QPAttr(to)
	}
	if to == adapter.RTR {
		attr.ReceivePSN = id.psn // a passive end asks before it accepts
	}
	if mask&adapter.AttrTimeout != 0 && id.ackTimeoutSet {
		attr.Timeout = id.ackTimeout
	}
	return attr, mask, err
}

// unconnectedAttr follows cma_ib_init_qp_attr: a connected QP starts with no remote access.
func (id *ID) unconnectedAttr(to adapter.State) (adapter.QPAttr, adapter.AttrMask, error) {
	index := id.port.FindPKey(id.pkey | wire.FullMember)
	if index < 0 {
		return adapter.QPAttr{}, 0, why.Errorf(unix.ENOENT, "%v is not in the partition of P_Key %v", id.port, id.pkey)
	}
	attr := adapter.QPAttr{State: to, Port: id.port.Num, PKeyIndex: uint16(index)}
	mask := adapter.AttrState | adapter.AttrPKeyIndex | adapter.AttrPort
	if id.qpType != cm.UD {
		return attr, mask | adapter.AttrAccess, nil
	}
	attr.QKey = id.datagramQKey()
	return attr, mask | adapter.AttrQKey, nil
}

// datagramQKey returns the ID's Q_Key, after setting it to the port space's default if it has none
// (cma_set_default_qkey).
func (id *ID) datagramQKey() wire.QKey {
	if id.space == IPoIB {
		id.qkey = cmp.Or(id.qkey, mad.BroadcastQKey)
	}
	id.qkey = cmp.Or(id.qkey, UDPQKey)
	return id.qkey
}

// setQKey sets the ID's Q_Key, which cannot change once it is set (cma_set_qkey). Zero stands for the default.
func (id *ID) setQKey(qkey wire.QKey) error {
	id.qkey = cmp.Or(id.qkey, qkey)
	if own := id.datagramQKey(); qkey != 0 && qkey != own {
		return why.Errorf(unix.EINVAL, "the Q_Key is %v, and the rdma_cm id already uses %v", qkey, own)
	}
	return nil
}
