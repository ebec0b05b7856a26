package connectx

import (
	"math/bits"

	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/provider/mlx4"
)

// The card's flags, as MLX4_DEV_CAP_FLAG in Linux's mlx4/device.h. Each stands for something that works.
const deviceFlags = 1<<0 | // RC
	1<<1 | // UC
	1<<2 | // UD
	1<<3 | // XRC
	1<<6 | // SRQ
	1<<7 | // IPOIB_CSUM
	1<<8 | // BAD_PKEY_CNTR
	1<<9 | // BAD_QKEY_CNTR
	1<<15 | // BLH
	1<<16 | // MEM_WINDOW
	1<<17 | // APM
	1<<18 | // ATOMIC
	1<<20 | // UD_AV_PORT
	1<<21 | // UD_MCAST
	1<<59 // PORT_MNG_CHG_EV

// The memory extensions, as MLX4_BMME_FLAG.
const memoryFlags = 1<<1 | // WIN_TYPE_2B
	1<<6 | // LOCAL_INV
	1<<7 | // REMOTE_INV
	1<<9 | // TYPE_2_WIN
	1<<10 | // RESERVED_LKEY
	1<<11 // FAST_REG_WR

const (
	// reservedLKey is the local key of physical addresses. Its index is among those that the firmware keeps.
	reservedLKey = 0x200
	// logBlueFlameSize is that of a BlueFlame register. Each 8 bytes that are copied there are a message from QEMU, so
	// it is the least that holds a request in each half. Longer requests then ring the plain doorbell.
	logBlueFlameSize = 7
	// logMaxLargeSend is that of the longest large send.
	logMaxLargeSend = 17
)

// What the firmware keeps of each table. With Linux's default profile, the rest is the limit of the mlx4 model.
const (
	reservedQPs   = 64
	reservedSRQs  = 64
	reservedCQs   = 128
	reservedEQs   = 4
	reservedMTTs  = 16
	reservedMPTs  = 16
	reservedPDs   = 4
	reservedXRCDs = 0 // mlx4_dev_cap takes any other number as 0
	reservedUARs  = 1
)

// The most that INIT_HCA may ask for.
const (
	logMaxQPs  = 23 // the top bit of a number means XRC
	logMaxSRQs = 23
	logMaxCQs  = 24
	logMaxMPTs = 19 // what Linux asks for; SYNC_TPT may have to look at each
	logMaxEQs  = 6
	maxEQs     = 1 << logMaxEQs
	maxICMSize = 1 << 40
)

// The longest send request, and the SGEs that fit in it after its control segment.
const (
	maxDescriptorSize = 1008
	maxSendSGEs       = maxDescriptorSize/16 - 1
)

// queryDevCap is read by mlx4_QUERY_DEV_CAP, which names the offsets.
func (d *Device) queryDevCap(c *call) error {
	out, m := c.outbox(0x100), &d.adapter.Model
	out[0x10] = mellanox.CeilLog2(m.MaxSRQWR)
	out[0x11] = mellanox.CeilLog2(m.MaxQPWR)
	out[0x12], out[0x13] = mellanox.CeilLog2(reservedQPs), logMaxQPs
	out[0x14], out[0x15] = mellanox.CeilLog2(reservedSRQs)<<4, logMaxSRQs
	out[0x19] = mellanox.CeilLog2(m.MaxCQE)
	out[0x1a], out[0x1b] = mellanox.CeilLog2(reservedCQs), logMaxCQs
	out[0x1d] = logMaxMPTs
	out[0x1e], out[0x1f] = mellanox.CeilLog2(reservedEQs), logMaxEQs
	out[0x20] = mellanox.CeilLog2(reservedMTTs) << 4
	out[0x21] = 64 // the log of the longest region
	out[0x22] = mellanox.CeilLog2(reservedMPTs)
	out[0x29] = mellanox.CeilLog2(m.MaxQPInitRdAtom)
	out[0x2b] = mellanox.CeilLog2(m.MaxQPRdAtom)
	out[0x2d] = logMaxLargeSend
	out[0x2f] = logMaxQPs + mellanox.CeilLog2(m.MaxQPRdAtom)
	out[0x35] = m.AckDelay
	out[0x37] = uint8(d.adapter.Node.NumPorts())
	out[0x38] = mellanox.CeilLog2(int(m.MaxMsgSize))
	be.PutUint16(out[0x3c:], 0xffff) // every static rate
	be.PutUint64(out[0x40:], deviceFlags)
	out[0x48], out[0x49] = reservedUARs<<4, mellanox.CeilLog2(uarPages*pageSize)-20
	out[0x4b] = uint8(bits.TrailingZeros64(m.PageSizeCap))
	out[0x4c], out[0x4d], out[0x4e], out[0x4f] = 0x80, logBlueFlameSize, pageShift-logBlueFlameSize, mellanox.CeilLog2(uarPages)
	out[0x51], out[0x55] = maxSendSGEs, uint8(m.MaxSGE) // the driver reports the lesser
	be.PutUint16(out[0x52:], maxDescriptorSize)
	be.PutUint16(out[0x56:], uint16(16*m.MaxSGE))
	out[0x61] = mellanox.CeilLog2(m.MaxMcastQPAttach)
	out[0x63] = logMaxMCGs
	out[0x64], out[0x65] = reservedPDs<<4, mellanox.CeilLog2(m.MaxPD)
	out[0x66], out[0x67] = reservedXRCDs<<4, mellanox.CeilLog2(m.MaxXRCD)
	// RDMARC, QPC, AUXC, ALTC, EQC, CQC, SRQC, cMPT, MTT and dMPT.
	for i, size := range [...]uint16{32, 256, 128, 64, 64, 64, 64, mptEntrySize, mlx4.MTTSize, mptEntrySize} {
		be.PutUint16(out[0x80+2*i:], size)
	}
	be.PutUint32(out[0x94:], memoryFlags)
	be.PutUint32(out[0x98:], reservedLKey)
	be.PutUint32(out[0x9c:], 1<<17) // DIAG_RPRT has each port's counters
	be.PutUint64(out[0xa0:], maxICMSize)
	return nil
}
