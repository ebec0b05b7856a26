package mlx5

import (
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/prm"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/work"
)

const (
	logMaxUmems = 18 // in one context

	// The alignments of what lies in a umem.
	ringAlignment   = 64
	recordAlignment = 4

	relaxedOrdering = work.Access(1 << 20)
)

// umem is pinned memory, in which DEVX objects have their rings and doorbell records.
type umem struct {
	id       uint32
	start    mellanox.Location
	length   uint64
	writable bool
	region   *memory.Region
	users    int
}

// lastUmemID is shared by all contexts, so that one context's id means nothing in another.
var lastUmemID atomic.Uint32

func (c *context) registerUmem(u *provider.UData) error {
	const verb = "register umem"
	if err := c.devx.checkGranted(verb); err != nil {
		return err
	}
	addr, length := u.Attrs.Number(abi.AttrDevxUmemAddr), u.Attrs.Number(abi.AttrDevxUmemLength)
	access := work.Access(u.Attrs.Number32(abi.AttrDevxUmemAccess))
	m := &umem{start: mellanox.At(memory.Pinned(u.Memory()), addr), length: length, writable: access&work.LocalWrite != 0}
	err := c.devx.checkUmem(u.Attrs, m, access)
	if err == nil {
		m.region, err = u.Memory().Register(addr, length, m.writable)
	}
	if err != nil {
		return fmt.Errorf("%s of %d bytes at %#x: %w", verb, length, addr, err)
	}
	for m.id == 0 || c.devx.umemsByID[m.id] != nil {
		m.id = lastUmemID.Add(1) & mask24
	}
	c.devx.umemsByID[m.id] = m
	u.Attrs.SetHandle(abi.AttrDevxHandle, c.devx.umems.Add(m))
	ioctl.SetOutput(u.Attrs, abi.AttrDevxUmemID, m.id)
	return nil
}

// checkUmem follows ib_check_mr_access, ib_umem_get and devx_umem_find_best_pgsize. All pages have the base size.
func (d *devx) checkUmem(attrs *ioctl.Bundle, m *umem, access work.Access) error {
	const known = work.LocalWrite | work.RemoteWrite | work.RemoteRead | relaxedOrdering
	switch {
	case access&^known != 0:
		return why.Errorf(unix.EINVAL, "a umem cannot have the access flags %#x", uint32(access&^known))
	case access&work.RemoteWrite != 0 && !m.writable:
		return why.Errorf(unix.EINVAL, "REMOTE_WRITE needs LOCAL_WRITE too")
	case m.length == 0 || m.start.Addr > math.MaxUint64-pageSize || m.length > math.MaxUint64-pageSize-m.start.Addr:
		return why.Errorf(unix.EINVAL, "the range is empty, or runs past the end of the address space")
	case attrs.Has(abi.AttrDevxUmemPageSizes) && attrs.Number(abi.AttrDevxUmemPageSizes)&(2*pageSize-4096) == 0:
		return why.Errorf(unix.EINVAL, "pgsz_bitmap is %#x, and the memory's pages have %d bytes", attrs.Number(abi.AttrDevxUmemPageSizes), pageSize)
	case len(d.umemsByID) >= 1<<logMaxUmems:
		return why.Errorf(unix.ENOMEM, "the context has %d umems, which is the limit", len(d.umemsByID))
	}
	return nil
}

func (c *context) deregisterUmem(u *provider.UData) error {
	_, err := c.devx.umems.Destroy(u.Attrs.Handle(abi.AttrDevxHandle), func(m *umem) error {
		if m.users > 0 {
			return why.Errorf(unix.EBUSY, "deregister umem %#x: %d rings and doorbell records of DEVX objects still lie in it", m.id, m.users)
		}
		m.region.Release()
		delete(c.devx.umemsByID, m.id)
		return nil
	})
	return err
}

// umemRange is where a command puts a ring or a doorbell record.
type umemRange struct {
	id             uint32
	offset, length uint64
	written        bool // by the adapter
}

// ringIn reads the two fields of a struct that place a ring.
func ringIn(b []byte, id, offset prm.Field, length uint64) umemRange {
	return umemRange{id: id.Uint32(b), offset: offset.Uint(b), length: length}
}

// recordIn reads the two fields of a struct that place a doorbell record.
func recordIn(b []byte, id, offset prm.Field) umemRange { return ringIn(b, id, offset, recordSize) }

// locateBuffer finds a new object's ring and record, and notes the umems that it uses.
func (d *devx) locateBuffer(object *devxObject, ring, record umemRange) (b buffer, err error) {
	if b.entries, err = d.locate(object, "ring", ring, ringAlignment); err != nil {
		return b, err
	}
	b.record, err = d.locate(object, "doorbell record", record, recordAlignment)
	return b, err
}

func (d *devx) locate(object *devxObject, what string, r umemRange, alignment uint64) (at mellanox.Location, err error) {
	m := d.umemsByID[r.id]
	switch {
	case m == nil:
		return at, refuse(prm.StatusBadResource, "its %s is in umem %#x, which this context does not have", what, r.id)
	case r.offset > m.length || r.length > m.length-r.offset:
		return at, badParameter("its %s takes %d bytes from offset %d of umem %#x, which has %d bytes", what, r.length, r.offset, r.id, m.length)
	case (m.start.Addr+r.offset)%alignment != 0:
		return at, badParameter("its %s is at address %#x, which is not a multiple of %d", what, m.start.Addr+r.offset, alignment)
	case r.written && !m.writable:
		return at, badParameter("the adapter writes its %s, and umem %#x was registered without LOCAL_WRITE", what, r.id)
	}
	object.umems = append(object.umems, m)
	return mellanox.At(m.start.Space, m.start.Addr+r.offset), nil
}
