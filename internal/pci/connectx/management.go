package connectx

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// management is the card as the fabric's MAD layer sees it: an agent.Guest, and the wire.Origin of the guest's MADs.
type management Device

// ReceiveMAD implements agent.Guest.
func (m *management) ReceiveMAD(at *fabric.Port, t *wire.Train, b *wire.Burst) {
	one := *t
	one.Bursts = []wire.Burst{*b}
	index := 0
	if t.DestQP == wire.QP1 {
		index = at.FindPKey(t.PKey)
	}
	(*Device)(m).receiveManagement(at.Num, t.DestQP, &one, uint16(index))
}

// ReportDrop implements wire.Origin.
func (m *management) ReportDrop(drop wire.Drop) {
	(*Device)(m).explain(why.Drop, 0, "a MAD was dropped: %s", drop.Cause)
}

// sendManagement sends a packet whose headers the driver has built (build_mlx_header). The driver has also taken a
// directed route's first step. The card adds only its own LID, the padding and the CRCs.
func (d *Device) sendManagement(num fabric.PortNum, qp wire.QPN, raw *mlx4.RawPacket) error {
	p, err := d.findPort(uint32(num))
	if err != nil {
		return err
	}
	t, err := d.parseDatagram(raw.Bytes)
	if err != nil {
		return err
	}
	t.SLID, t.SrcQP = p.LID|wire.LID(p.PathBits(t.SLID)), qp
	if raw.SLR {
		t.SLID = wire.PermissiveLID
	}
	switch {
	case raw.VL15 != t.IsSubnetManagement():
		t.ReportDrop(fmt.Sprintf("it goes from QP%d to qp %v, and VL15 is for packets between QP0s, which use no other", uint32(qp), t.DestQP))
	case raw.ForceLoopback:
		p.TopLoopback().Transmit(t)
	default:
		p.Send(t)
	}
	return nil
}

// parseDatagram returns a train that is valid until the next call.
func (d *Device) parseDatagram(packet []byte) (*wire.Train, error) {
	s := &d.ports
	s.frame = append(append(s.frame[:0], packet...), make([]byte, -len(packet)&3+wire.ICRCLen)...)
	if err := s.packet.ParseUnsummed(s.frame); err != nil {
		return nil, fmt.Errorf("the driver has built a bad packet: %w", err)
	}
	t := &s.packet.Headers
	if t.Service != wire.UD {
		return nil, fmt.Errorf("the driver has built a packet of %v, and a special queue pair sends only UD", t.Service)
	}
	s.burst[0] = s.packet.Burst
	t.Bursts, t.MTU, t.Origin = s.burst[:], wire.MTU4096, (*management)(d)
	return t, nil
}
