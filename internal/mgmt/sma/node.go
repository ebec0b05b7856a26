package sma

import (
	"encoding/binary"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// How many LIDs a switch's linear (LFT) and multicast (MFT) forwarding tables hold.
const (
	lftCap = int(wire.MaxUnicastLID) + 1
	MFTCap = 4096
)

// getNodeDescription follows subn_get_nodedescription, but ignores the attribute modifier, which that requires to
// be 0.
func (s *Agents) getNodeDescription(via *fabric.Port, _ uint32, data []byte) mad.Status {
	copy(data[:mad.SMPDataLen], via.Node.Description)
	return mad.StatusOK
}

// getNodeInfo follows subn_get_nodeinfo, but ignores the attribute modifier, which that requires to be 0.
func (s *Agents) getNodeInfo(via *fabric.Port, _ uint32, data []byte) mad.Status {
	n := via.Node
	mad.NodeBaseVersion.Set(data, mad.BaseVersion)
	mad.NodeClassVersion.Set(data, mad.SMPVersion)
	mad.NodeType.Set(data, uint8(n.Kind))
	mad.NodePorts.Set(data, n.NumPorts())
	mad.NodeSystemGUID.Set(data, n.SystemGUID)
	mad.NodeGUID.Set(data, n.GUID)
	mad.NodePortGUID.Set(data, via.EndPort().GUID)
	mad.NodePartitionCap.Set(data, n.PKeyTableLen)
	mad.NodeDeviceID.Set(data, n.DeviceID)
	mad.NodeRevision.Set(data, n.Revision)
	mad.NodeLocalPort.Set(data, int(via.Num))
	mad.NodeVendorID.Set(data, n.VendorID)
	return mad.StatusOK
}

// storedSwitchFields are stored and read back, and change nothing.
var storedSwitchFields = [...]mad.Field[uint8]{
	mad.SwitchDefaultPort, mad.SwitchDefaultMcastPrimaryPort, mad.SwitchDefaultMcastNotPrimaryPort,
}

func (s *Agents) getSwitchInfo(via *fabric.Port, _ uint32, data []byte) mad.Status {
	state := s.node(via.Node)
	for i, field := range storedSwitchFields {
		field.Set(data, state.switchStored[i])
	}
	mad.SwitchLifetime.Set(data, via.Node.Tables.Lifetime)
	mad.SwitchLinearFDBCap.Set(data, lftCap)
	mad.SwitchMulticastFDBCap.Set(data, MFTCap)
	mad.SwitchLinearFDBTop.Set(data, via.Node.Tables.LFTTop)
	mad.SwitchPortStateChange.Set(data, !state.portStateChangeCleared)
	mad.SwitchPartitionCap.Set(data, fabric.PKeyTableLen)
	mad.SwitchCanEnforceInbound.Set(data, true)
	mad.SwitchCanEnforceOutbound.Set(data, true)
	mad.SwitchEnhancedPort0.Set(data, via.Node.EnhancedPort0)
	return mad.StatusOK
}

// setSwitchInfo applies a SwitchInfo (ib_switch_info_t). Writing 1 to PortStateChange clears it.
func (s *Agents) setSwitchInfo(via *fabric.Port, _ uint32, data []byte) mad.Status {
	top := mad.SwitchLinearFDBTop.Get(data)
	if top > wire.MaxUnicastLID {
		return mad.StatusInvalidValue
	}
	via.Node.Tables.LFTTop, via.Node.Tables.Lifetime = top, mad.SwitchLifetime.Get(data)
	state := s.node(via.Node)
	for i, field := range storedSwitchFields {
		state.switchStored[i] = field.Get(data)
	}
	if mad.SwitchPortStateChange.Get(data) {
		state.portStateChangeCleared = true
	}
	return mad.StatusOK
}

// getLFT reads one block of the LFT: the output port for each of 64 LIDs, with 255 for no route.
func (s *Agents) getLFT(via *fabric.Port, block uint32, data []byte) mad.Status {
	first, table := int(block)*mad.LIDsPerBlock, via.Node.Tables.LFT
	if first >= lftCap {
		return mad.StatusInvalidValue
	}
	for i := range mad.LIDsPerBlock {
		data[i] = byte(fabric.NoRoute)
		if first+i < len(table) {
			data[i] = byte(table[first+i])
		}
	}
	return mad.StatusOK
}

func (s *Agents) setLFT(via *fabric.Port, block uint32, data []byte) mad.Status {
	first, t := int(block)*mad.LIDsPerBlock, via.Node.Tables
	if first >= lftCap {
		return mad.StatusInvalidValue
	}
	if end := first + mad.LIDsPerBlock; end > len(t.LFT) {
		// Managers set the top first, so the table usually gets its final size at once.
		grown := slices.Repeat([]fabric.PortNum{fabric.NoRoute}, max(end, int(t.LFTTop|(mad.LIDsPerBlock-1))+1))
		copy(grown, t.LFT)
		t.LFT = grown
	}
	for i := range mad.LIDsPerBlock {
		t.LFT[first+i] = fabric.PortNum(data[i])
	}
	return mad.StatusOK
}

// mftBlock is what one SMP carries of the MFT: a mask of 16 ports for each of 32 MLIDs.
type mftBlock struct {
	first       wire.LID
	word, shift int // where the 16 ports lie in a fabric.PortMask
}

// selectMFTBlock decodes the attribute modifier: the top four bits are the position of the 16 ports, and
// the low nine the block.
func selectMFTBlock(n *fabric.Node, modifier uint32) (b mftBlock, ok bool) {
	firstPort, firstGroup := int(modifier>>28)*16, int(modifier&0x1ff)*mad.MLIDsPerBlock
	b = mftBlock{wire.FirstMulticastLID + wire.LID(firstGroup), firstPort / 64, firstPort % 64}
	return b, firstPort <= n.NumPorts() && firstGroup < MFTCap
}

func (s *Agents) getMFT(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	b, ok := selectMFTBlock(via.Node, modifier)
	if !ok {
		return mad.StatusInvalidValue
	}
	for i := range mad.MLIDsPerBlock {
		ports := via.Node.Tables.MFT[b.first+wire.LID(i)]
		binary.BigEndian.PutUint16(data[2*i:], uint16(ports[b.word]>>b.shift))
	}
	return mad.StatusOK
}

func (s *Agents) setMFT(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	b, ok := selectMFTBlock(via.Node, modifier)
	if !ok {
		return mad.StatusInvalidValue
	}
	t := via.Node.Tables
	if t.MFT == nil {
		t.MFT = map[wire.LID]fabric.PortMask{}
	}
	for i := range mad.MLIDsPerBlock {
		group := b.first + wire.LID(i)
		ports := t.MFT[group]
		ports[b.word] = ports[b.word]&^(0xffff<<b.shift) | uint64(binary.BigEndian.Uint16(data[2*i:]))<<b.shift
		if ports == (fabric.PortMask{}) {
			delete(t.MFT, group)
		} else {
			t.MFT[group] = ports
		}
	}
	return mad.StatusOK
}
