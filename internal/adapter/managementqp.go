package adapter

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// PacketSender is the send queue of QP0 or QP1 on a card whose driver builds the packets' headers.
type PacketSender interface {
	// SendPacket takes a SendPacket request's inline data, followed by the bytes of its SGEs.
	SendPacket(request []byte) error
}

// CreateManagementQP returns QP0 or QP1 of a guest, in RESET. It has the queues and states of UD, but its send queue must
// be a PacketSender, and packets reach it only by Deliver. It is not listed, and neither faults nor strict mode touch it.
func (pd *PD) CreateManagementQP(num wire.QPN, init QPInit, rings work.QPRings) (*QP, error) {
	c := pd.Context
	init.Service, init.SRQ = wire.UD, nil
	if err := c.checkQPInit(&init); err != nil {
		return nil, err
	}
	init.Role = Management
	qp := &QP{object: c.newObject(), QPInit: init, PD: pd, Num: num}
	if err := qp.makeQueues(rings); err != nil {
		return nil, err
	}
	qp.initEnv()
	qp.initTransport(qp.SendQueue)
	qp.config.Opcodes, qp.config.Offloads = 1<<work.SendPacket, false
	c.managementQPs.add(qp)
	return qp, nil
}

func (qp *QP) sendPacket(wr *work.SendRequest) error {
	length, header := work.TotalLength(wr.SGEs), len(wr.Inline)
	if length > wire.MTU4096.Bytes() {
		return fmt.Errorf("its SGEs hold %d bytes, which is more than a packet", length)
	}
	wr.Inline = slices.Grow(wr.Inline, length)[:header+length]
	var spans []memory.Span
	for _, sge := range wr.SGEs {
		var err error
		if sge.Length == 0 { // as in the transport, its key is not looked at
			continue
		}
		if spans, err = qp.PD.localSpans(spans, sge, false); err != nil {
			return err
		}
	}
	var batch memory.Batch
	batch.Add(spans, wr.Inline[header:], 0)
	if _, err := batch.Read(); err != nil {
		return err
	}
	return qp.SendQueue.(PacketSender).SendPacket(wr.Inline)
}

// Deliver gives a management queue pair the datagrams of a train, whose keys the caller has checked.
func (qp *QP) Deliver(t *wire.Train, pkeyIndex uint16) {
	defer qp.recoverPanic()
	cause := qp.whyNotReceiving(t)
	if cause != "" {
		t.ReportDrop(cause)
		return
	}
	from := work.Completion{SrcQP: t.SrcQP, SL: t.SL, PKeyIndex: pkeyIndex, SLID: t.SLID, PathBits: qp.port.PathBits(t.DLID)}
	if t.Global {
		from.Flags = work.HasGRH
	}
	qp.responder.Receive(t, &from)
	qp.publish()
}
