package connectx

import (
	"slices"

	"github.com/softib/softib/internal/provider/mlx4"
)

const profileSize = 0x200

// profile is the driver's choice of the tables' sizes, and of their places in context memory.
type profile struct {
	qps, cqs, srqs, eqs, mpts uint32
	mptBase, mttBase          uint64
	mcgs, mcgHashSize         uint32
	mcgEntrySize              int
	mailbox                   []byte // as INIT_HCA had it
}

// parseProfile reads what mlx4_INIT_HCA writes.
func (d *Device) parseProfile(in []byte) (profile, error) {
	const (
		version      = 2
		bigEndian    = 1 << 1
		flowSteering = 1 << 6
	)
	switch {
	case in[0] != version:
		return profile{}, refuse(statusBadParam, "its mailbox has version %d, and must have %d", in[0], version)
	case be.Uint32(in[0x14:])&(bigEndian|flowSteering) != 0 || in[0x58] != 0 || in[0x5b] != 0:
		return profile{}, refuse(statusBadParam, "the card has no big-endian hosts, no flow steering, and no entries longer than 32 bytes in CQs and EQs")
	case in[0x12b] != 0:
		return profile{}, refuse(statusBadParam, "a UAR must have 4 KiB")
	}
	p := profile{mptBase: be.Uint64(in[0xf0:]), mttBase: be.Uint64(in[0x100:]), mailbox: slices.Clone(in)}
	var mcgEntrySize uint32
	for _, table := range []struct {
		what           string
		size           *uint32
		log, low, high uint8
	}{
		{"queue pairs", &p.qps, in[0x37] & 0x1f, 0, logMaxQPs},
		{"shared receive queues", &p.srqs, in[0x4f] & 0x1f, 0, logMaxSRQs},
		{"completion queues", &p.cqs, in[0x57] & 0x1f, 0, logMaxCQs},
		{"event queues", &p.eqs, in[0x87] & 0x1f, 0, logMaxEQs},
		{"memory keys", &p.mpts, in[0xfb] & 0x3f, 0, logMaxMPTs},
		{"bytes in a multicast entry", &mcgEntrySize, in[0xd3] & 0x1f, 6, pageShift},
		{"multicast entries", &p.mcgs, in[0xdb] & 0x1f, 0, logMaxMCGs},
		{"hashed multicast entries", &p.mcgHashSize, in[0xd7] & 0x1f, 0, in[0xdb] & 0x1f},
	} {
		if table.log < table.low || table.log > table.high {
			return profile{}, refuse(statusExceedsLimit, "it asks for 2^%d %s, and may have 2^%d to 2^%d", table.log, table.what, table.low, table.high)
		}
		*table.size = 1 << table.log
	}
	p.mcgEntrySize = int(mcgEntrySize)
	if p.mptBase >= d.icm.size || p.mttBase >= d.icm.size || p.mttBase%mlx4.MTTSize != 0 {
		return profile{}, refuse(statusBadParam, "its tables at %#x and %#x do not lie in the %#x bytes that SET_ICM_SIZE gave", p.mptBase, p.mttBase, d.icm.size)
	}
	return p, nil
}
