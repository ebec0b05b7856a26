package connectx

import (
	"math/bits"
	"syscall"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const (
	cmdSW2HWMPT opcode = 0x0d
	cmdQueryMPT opcode = 0x0e
	cmdHW2SWMPT opcode = 0x0f
	cmdSyncTPT  opcode = 0x2f
)

var mptCommands = commandTable{
	cmdSW2HWMPT: {"SW2HW_MPT", hcaOpen, mptEntrySize, (*Device).createMPT},
	cmdQueryMPT: {"QUERY_MPT", hcaOpen, 0, (*Device).queryMPT},
	cmdHW2SWMPT: {"HW2SW_MPT", hcaOpen, 0, (*Device).destroyMPT},
	cmdSyncTPT:  {"SYNC_TPT", hcaOpen, 0, (*Device).syncTPT},
}

const mptEntrySize = 64

// The fields of struct mlx4_mpt_entry.
var (
	mptStatus       = bitsOf[uint8](0x00, 28, 4)
	mptIsPhysical   = flagOf(0x00, 9)
	mptIsRegion     = flagOf(0x00, 8)
	mptIsBoundToQP  = flagOf(0x04, 7)
	mptKey          = bitsOf[uint32](0x08, 0, 32) // with its tag in the top byte
	mptFastRegister = flagOf(0x0c, 27)
	mptPD           = bitsOf[uint32](0x0c, 0, 24)
	mptStart        = mad.Bits[uint64](8*0x10, 64)
	mptLength       = mad.Bits[uint64](8*0x18, 64)
	mptEntries      = mad.Bits[uint64](8*0x2f, 40)
	mptMaxPages     = bitsOf[uint32](0x34, 0, 32)
	mptPageShift    = bitsOf[uint32](0x38, 0, 21)

	mptRights = map[work.Access]mad.Flag{
		work.LocalWrite: flagOf(0x00, 11), work.RemoteRead: flagOf(0x00, 12), work.RemoteWrite: flagOf(0x00, 13),
		work.RemoteAtomic: flagOf(0x00, 14), work.WindowBind: flagOf(0x00, 15),
	}
)

// The values of mptStatus.
const (
	mptValid    = 0x0
	mptFree     = 0x3
	mptSoftware = 0xf
)

// mpt is an entry of the protection table that the card owns: a region or a window.
type mpt struct {
	key interface {
		Key() wire.Key
		IsValid() bool
	}
	pd      *adapter.PD
	destroy func() error
}

func (d *Device) mptAddress(index uint32) uint64 {
	return d.profile.mptBase + uint64(index)*mptEntrySize
}

func (d *Device) findMPT(index uint32) (*mpt, error) {
	return findOwned("protection entry", index, d.profile.mpts, d.queues.mpts)
}

// createMPT keeps a copy of the entry in context memory, where mlx4_mr_hw_get_mpt looks for it.
func (d *Device) createMPT(c *call) error {
	index, entry := c.inModifier, c.in
	if err := checkFree("protection entry", index, reservedMPTs, d.profile.mpts, d.queues.mpts); err != nil {
		return err
	}
	if mptKey.Get(entry)&(d.profile.mpts-1) != index {
		return refuse(statusBadParam, "its key, %#x, is not one of entry %#x", mptKey.Get(entry), index)
	}
	mptStatus.Set(entry, mptSoftware)
	if err := d.writeICM(d.mptAddress(index), entry); err != nil {
		return err
	}
	return d.loadMPT(index, entry)
}

func (d *Device) loadMPT(index uint32, entry []byte) error {
	pd, err := d.usePD(mptPD.Get(entry))
	if err != nil {
		return err
	}
	defer d.releasePD(pd)
	load := d.loadWindow
	if mptIsRegion.Get(entry) {
		load = d.loadRegion
	}
	m, err := load(pd, wire.Key(bits.RotateLeft32(mptKey.Get(entry), 8)), entry) // hw_index_to_key
	if err == nil {
		d.queues.mpts[index] = m
		delete(d.queues.released, index)
	}
	return err
}

// loadRegion reads what mlx4_mr_enable writes.
func (d *Device) loadRegion(pd *adapter.PD, key wire.Key, entry []byte) (*mpt, error) {
	r := adapter.MRContext{Key: key, Space: d.memory, IOVA: mptStart.Get(entry), Length: mptLength.Get(entry), Access: readRights(mptRights, entry)}
	switch {
	case mptFastRegister.Get(entry):
		r.MaxPages = int(mptMaxPages.Get(entry))
		if r.MaxPages == 0 {
			return nil, refuse(statusBadParam, "it is for fast registration, and has no translation entries")
		}
	case mptIsPhysical.Get(entry):
		r.Addr = r.IOVA
	default:
		space, err := d.translate(mptEntries.Get(entry), mptPageShift.Get(entry))
		if err != nil {
			return nil, err
		}
		r.Space, r.Addr = space, r.IOVA&(1<<space.shift-1)
	}
	mr, err := pd.LoadMR(r)
	if err != nil {
		return nil, err
	}
	return &mpt{mr, pd, mr.Deregister}, nil
}

// loadWindow reads what mlx4_mw_enable writes.
func (d *Device) loadWindow(pd *adapter.PD, key wire.Key, entry []byte) (*mpt, error) {
	kind := adapter.WindowType1
	if mptIsBoundToQP.Get(entry) {
		kind = adapter.WindowType2
	}
	w, err := pd.LoadMW(kind, key)
	if err != nil {
		return nil, err
	}
	return &mpt{w, pd, w.Dealloc}, nil
}

func readRights(flags map[work.Access]mad.Flag, context []byte) (rights work.Access) {
	for right, flag := range flags {
		if flag.Get(context) {
			rights |= right
		}
	}
	return rights
}

func (d *Device) queryMPT(c *call) error {
	m, err := d.findMPT(c.inModifier)
	if err != nil {
		return err
	}
	return d.describeMPT(c.inModifier, m, c.outbox(mptEntrySize))
}

// describeMPT gives the entry as the driver wrote it, with its present key and status.
func (d *Device) describeMPT(index uint32, m *mpt, out []byte) error {
	if err := d.readICM(d.mptAddress(index), out); err != nil {
		return err
	}
	mptKey.Set(out, bits.RotateLeft32(uint32(m.key.Key()), -8))
	mptStatus.Set(out, mptFree)
	if m.key.IsValid() {
		mptStatus.Set(out, mptValid)
	}
	return nil
}

func (d *Device) destroyMPT(c *call) error {
	d.context.CatchUp()
	index, entry := c.inModifier, make([]byte, mptEntrySize)
	m, err := d.findMPT(index)
	if err != nil {
		return err
	}
	if err := d.describeMPT(index, m, entry); err != nil {
		return err
	}
	err = m.destroy()
	if why.Errno(err) == syscall.EBUSY { // the one failure that mlx4_closing_cmd_fatal_error does not take as fatal
		return refuse(statusRegionBound, "%v", err)
	}
	if err != nil {
		return err
	}
	delete(d.queues.mpts, index)
	d.releasePD(m.pd)
	if mptIsRegion.Get(entry) {
		d.noteReleased(index, mptKey.Get(entry))
	}
	mptStatus.Set(entry, mptSoftware)
	if c.opModifier == 0 {
		copy(c.outbox(mptEntrySize), entry)
	}
	return d.writeICM(d.mptAddress(index), entry)
}

// maxReleased keeps SYNC_TPT short. Linux reuses the lowest free entry, so only a guest that has had as many regions at once reaches it.
const maxReleased = 1 << 16

func (d *Device) noteReleased(index, key uint32) {
	for other := range d.queues.released {
		if len(d.queues.released) < maxReleased {
			break
		}
		delete(d.queues.released, other)
	}
	d.queues.released[index] = key
}

// syncTPT takes back the regions that the driver has changed in context memory and marked as the card's, as
// mlx4_mr_hw_write_mpt does to register one again.
func (d *Device) syncTPT(*call) error {
	entry := make([]byte, mptEntrySize)
	for index, key := range d.queues.released {
		err := d.readICM(d.mptAddress(index), entry)
		switch {
		case err != nil || !mptIsRegion.Get(entry) || mptKey.Get(entry) != key: // its page has been unmapped since
			delete(d.queues.released, index)
		case mptStatus.Get(entry) == mptValid:
			if err := d.loadMPT(index, entry); err != nil {
				delete(d.queues.released, index)
				return err
			}
		}
	}
	return nil
}
