package connectx

import (
	"syscall"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/why"
)

// translation is a memory.Space whose pages are those of a run of translation entries. As a card does, it reads an entry
// when it needs the page, so a region takes the same time and room however long it is.
type translation struct {
	device *Device
	first  uint64 // the first entry's address in context memory
	shift  uint8  // of a page's size

	// The latest entry that was read. The driver may not change one while the card owns its context.
	isCached    bool
	index, page uint64
}

// translator is the room that all translations share, so that they allocate nothing.
type translator struct {
	piece [1]memory.Piece
	entry [mlx4.MTTSize]byte
}

// translate returns the space whose entries start at an offset in their table.
func (d *Device) translate(offset uint64, shift uint32) (*translation, error) {
	isValid := shift <= mlx4.MaxPageShift && d.adapter.Model.PageSizeCap&(1<<shift) != 0
	if !isValid || offset%mlx4.MTTSize != 0 {
		return nil, refuse(statusBadParam, "pages of 2^%d bytes, from the translation entry at %#x, are not possible", shift, offset)
	}
	return &translation{device: d, first: d.profile.mttBase + offset, shift: uint8(shift)}, nil
}

// translateQueue reads the eight bytes in which the context of a queue has its log_page_size and mtt_base_addr.
func (d *Device) translateQueue(fields []byte) (*translation, error) {
	const offsetMask = 1<<40 - 1
	return d.translate(be.Uint64(fields)&offsetMask, pageShift+uint32(fields[0]&0x3f))
}

// locateEntries is translateQueue for a ring that package mlx4 reads.
func (d *Device) locateEntries(fields []byte) (mellanox.Location, error) {
	space, err := d.translateQueue(fields)
	return mellanox.At(space, 0), err
}

// locateBuffer also takes the eight bytes that have the address of the queue's doorbell record.
func (d *Device) locateBuffer(fields, record []byte) (mlx4.Buffer, error) {
	entries, err := d.locateEntries(fields)
	return mlx4.Buffer{Entries: entries, Record: mellanox.At(d.memory, be.Uint64(record)&^3)}, err
}

// Read implements memory.Space.
func (t *translation) Read(pieces []memory.Piece) (int, error) { return t.transfer(pieces, false) }

// Write implements memory.Space.
func (t *translation) Write(pieces []memory.Piece) (int, error) { return t.transfer(pieces, true) }

// Register implements memory.Space. The driver has pinned the pages.
func (t *translation) Register(addr, _ uint64, _ bool) (*memory.Region, error) {
	return memory.ByAddress(t, addr), nil
}

func (t *translation) transfer(pieces []memory.Piece, write bool) (int, error) {
	size := uint64(1) << t.shift
	for done, p := range pieces {
		for len(p.Data) > 0 {
			offset := p.Addr & (size - 1)
			n := min(uint64(len(p.Data)), size-offset)
			err := t.load(p.Addr >> t.shift)
			if err == nil {
				err = t.device.copyGuest(t.page+offset, p.Data[:n], write)
			}
			if err != nil {
				return done, err
			}
			p = memory.Piece{Addr: p.Addr + n, Data: p.Data[n:]}
		}
	}
	return len(pieces), nil
}

// load caches an entry.
func (t *translation) load(index uint64) error {
	if t.isCached && t.index == index {
		return nil
	}
	d, at := t.device, t.first+index*mlx4.MTTSize
	page, isMapped := d.icm.pages[at/pageSize]
	if !isMapped {
		return why.Errorf(syscall.EFAULT, "its translation entry lies at %#x in context memory, which no MAP_ICM has given", at)
	}
	if err := d.copyGuest(page+at%pageSize, d.queues.entry[:], false); err != nil {
		return err
	}
	entry := be.Uint64(d.queues.entry[:])
	if entry&mlx4.MTTPresent == 0 {
		return why.Errorf(syscall.EFAULT, "the translation entry of its page %d is not present", index)
	}
	t.isCached, t.index, t.page = true, index, entry&^7
	return nil
}

func (d *Device) copyGuest(addr uint64, data []byte, write bool) (err error) {
	d.queues.piece[0] = memory.Piece{Addr: addr, Data: data}
	if write {
		_, err = d.memory.Write(d.queues.piece[:])
	} else {
		_, err = d.memory.Read(d.queues.piece[:])
	}
	return err
}
