package connectx

import (
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/quota"
)

const (
	cmdUnmapICM    opcode = 0xff9
	cmdMapICM      opcode = 0xffa
	cmdUnmapICMAux opcode = 0xffb
	cmdMapICMAux   opcode = 0xffc
	cmdSetICMSize  opcode = 0xffd
)

var icmCommands = commandTable{
	cmdSetICMSize:  {"SET_ICM_SIZE", firmwareRunning, 0, (*Device).setICMSize},
	cmdMapICMAux:   {"MAP_ICM_AUX", firmwareRunning, mailboxSize, (*Device).mapICMAux},
	cmdUnmapICMAux: {"UNMAP_ICM_AUX", firmwareRunning, 0, (*Device).unmapICMAux},
	cmdMapICM:      {"MAP_ICM", firmwareRunning, mailboxSize, (*Device).mapICM},
	cmdUnmapICM:    {"UNMAP_ICM", firmwareRunning, 0, (*Device).unmapICM},
}

const (
	// auxPages is the memory that the firmware asks for to hold the page table. It never uses it.
	auxPages = 1
	// maxICMPages is 1 GiB, which holds the translation entries of 512 GiB.
	maxICMPages = 1 << 18
	// maxCommandPages keeps a command short. Linux maps 64 pages at a time.
	maxCommandPages = 1 << 14
)

// icm is context memory: an address space of the card, whose pages the driver lends it. softib keeps its contexts
// elsewhere, and reads only what the driver itself writes here.
type icm struct {
	size     uint64
	auxPages uint64
	pages    map[uint64]uint64 // the guest's address of each, by its number
}

// block is an entry of the mailbox that mlx4_map_cmd fills.
type block struct{ virtual, physical, pages uint64 }

func (d *Device) parseBlocks(c *call) (blocks []block, pages uint64, err error) {
	const entrySize = 16
	if c.inModifier > mailboxSize/entrySize {
		return nil, 0, refuse(statusBadParam, "a mailbox cannot hold %d blocks", c.inModifier)
	}
	for i := range c.inModifier {
		entry := c.in[i*entrySize:]
		physical := be.Uint64(entry[8:])
		b := block{be.Uint64(entry), physical &^ (pageSize - 1), 1 << (physical & 0x1f)}
		pages += b.pages
		if pages > maxCommandPages {
			return nil, 0, refuse(statusExceedsLimit, "it names more than %d pages at once", maxCommandPages)
		}
		if _, err := d.memory.Register(b.physical, b.pages*pageSize, true); err != nil {
			return nil, 0, refuse(statusBadParam, "block %d cannot be used: %v", i, err)
		}
		blocks = append(blocks, b)
	}
	return blocks, pages, nil
}

func (d *Device) setICMSize(c *call) error {
	switch {
	case d.phase == hcaOpen:
		return refuse(statusBadSystemState, "the card is open")
	case c.inParam > maxICMSize:
		return refuse(statusExceedsLimit, "it asks for %#x bytes, and the limit is %#x", c.inParam, uint64(maxICMSize))
	}
	d.icm = icm{size: c.inParam, pages: map[uint64]uint64{}}
	c.immediate = auxPages
	return nil
}

func (d *Device) mapICMAux(c *call) error {
	_, pages, err := d.parseBlocks(c)
	d.icm.auxPages += pages
	return err
}

func (d *Device) unmapICMAux(*call) error {
	if d.phase == hcaOpen {
		return refuse(statusBadSystemState, "CLOSE_HCA must come first")
	}
	d.icm = icm{}
	return nil
}

func (d *Device) mapICM(c *call) error {
	blocks, pages, err := d.parseBlocks(c)
	switch {
	case err != nil:
		return err
	case d.icm.pages == nil || d.icm.auxPages < auxPages:
		return refuse(statusICMError, "SET_ICM_SIZE and MAP_ICM_AUX must come first")
	case uint64(len(d.icm.pages))+pages > maxICMPages:
		return refuse(statusExceedsLimit, "it adds %d pages to %d, and the limits are %d at once and %d in all", pages, len(d.icm.pages), maxCommandPages, maxICMPages)
	}
	for _, b := range blocks {
		// A block may end past the size: mlx4_table_get maps 256 KiB, however small its table is.
		if b.virtual%pageSize != 0 || b.virtual >= d.icm.size {
			return refuse(statusBadParam, "%#x is not a page within the %#x bytes that SET_ICM_SIZE gave", b.virtual, d.icm.size)
		}
	}
	if err := quota.CheckHeap(); err != nil {
		return err
	}
	for _, b := range blocks {
		for i := range b.pages {
			d.icm.pages[b.virtual/pageSize+i] = b.physical + i*pageSize
		}
	}
	return nil
}

// unmapICM passes over pages that are not mapped, since mlx4_cleanup_icm_table names 256 KiB however much it mapped.
func (d *Device) unmapICM(c *call) error {
	if c.inParam%pageSize != 0 || c.inModifier > maxCommandPages {
		return refuse(statusBadParam, "%d pages at %#x are not aligned, or are more than %d", c.inModifier, c.inParam, maxCommandPages)
	}
	for i := range uint64(c.inModifier) {
		delete(d.icm.pages, c.inParam/pageSize+i)
	}
	return nil
}

// readICM fills data from context memory.
func (d *Device) readICM(addr uint64, data []byte) error {
	return d.accessICM(addr, data, memory.ReadAt)
}

// writeICM stores data in context memory.
func (d *Device) writeICM(addr uint64, data []byte) error {
	return d.accessICM(addr, data, memory.WriteAt)
}

func (d *Device) accessICM(addr uint64, data []byte, access func(memory.Space, uint64, []byte) error) error {
	for len(data) > 0 {
		page, ok := d.icm.pages[addr/pageSize]
		if !ok {
			return refuse(statusICMError, "no MAP_ICM has given the context memory at %#x", addr)
		}
		n := min(len(data), int(pageSize-addr%pageSize))
		if err := access(d.memory, page+addr%pageSize, data[:n]); err != nil {
			return err
		}
		addr, data = addr+uint64(n), data[n:]
	}
	return nil
}
