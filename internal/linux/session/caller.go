package session

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
)

// maxStored is the most output that a reply carries. More is written in place.
const maxStored = 32 << 10

// These methods make a call a linux.Caller.

func (c *call) Program() *why.Program   { return &c.session.program.Program }
func (c *call) Credentials() unix.Ucred { return c.session.program.Credentials }
func (c *call) Host() *cluster.Host     { return c.session.program.Host }
func (c *call) Memory() memory.Space    { return c.session.program.Memory }

func (c *call) CopyIn(dst []byte, from linux.Address) error {
	if err := c.pages.read(c.session.program.Memory, dst, from); err != nil {
		return why.Errorf(unix.EFAULT, "cannot read %d bytes of a call's input at %#x: %v", len(dst), from, err)
	}
	return nil
}

func (c *call) CopyOut(to linux.Address, src []byte) {
	switch {
	case len(src) == 0:
	case c.reply.storeCount < maxStores && len(c.stored)+len(src) <= maxStored:
		c.reply.stores[c.reply.storeCount] = span{to, uint64(len(src))}
		c.reply.storeCount++
		c.stored = append(c.stored, src...)
	default:
		rest := c.stored // earlier stores first: this one may overlap them
		for _, store := range c.reply.stores[:c.reply.storeCount] {
			c.storeNow(store.address, rest[:store.length])
			rest = rest[store.length:]
		}
		c.reply.storeCount, c.stored = 0, c.stored[:0]
		c.storeNow(to, src)
	}
}

func (c *call) storeNow(to linux.Address, src []byte) {
	if memory.WriteAt(c.session.program.Memory, uint64(to), src) != nil {
		c.fault = true
	}
}

func (c *call) File(fd int) (linux.File, error) {
	if fd < 0 {
		return nil, why.Errorf(unix.EBADF, "%d is not a descriptor", fd)
	}
	for _, n := range c.request.named[:min(c.request.namedCount, maxNamed)] {
		if n.fd != int64(fd) {
			continue
		}
		f := c.session.server.files[n.file]
		if f == nil {
			return nil, why.Errorf(unix.EBADF, "descriptor %d is not an open RDMA file", fd)
		}
		f.usedBy(c.session)
		return f.File, nil
	}
	c.asking, c.reply.result = true, int64(fd)
	return nil, unix.EAGAIN
}

func (c *call) Install(f linux.File, at linux.Address, size int) error {
	c.reply.number = span{at, uint64(size)}
	c.CopyOut(at, make([]byte, size)) // the shim stores the number once this has proved the address
	return c.installFile(f)
}

func (c *call) WatchArming(arming linux.Arming) { c.reply.arming = arming }

func (c *call) CleanCQs(cleaning linux.CQCleaning) { c.reply.cleaning = cleaning }

// pageCache makes the many small reads of one call cost one or two system calls: a
// command and all that it points to usually lie together on the stack.
type pageCache struct {
	count  int
	starts [4]linux.Address
	pages  [4][pageSize]byte

	// The part of the stack that the shim has copied to the slot, which takes no system call at all.
	stackStart linux.Address
	stack      []byte
}

const pageSize = 4096

func (pc *pageCache) clear() { pc.count, pc.stack = 0, nil }

func (pc *pageCache) setStack(stack span, copied []byte) {
	pc.stackStart, pc.stack = stack.address, copied[:min(stack.length, uint64(len(copied)))]
}

func (pc *pageCache) read(space memory.Space, dst []byte, from linux.Address) error {
	start := from &^ (pageSize - 1)
	if len(dst) == 0 {
		return nil
	}
	offset := uint64(from - pc.stackStart)
	if offset < uint64(len(pc.stack)) && len(dst) <= len(pc.stack[offset:]) {
		copy(dst, pc.stack[offset:])
		return nil
	}
	if len(dst) > pageSize-int(from-start) {
		return memory.ReadAt(space, uint64(from), dst)
	}
	for i, cached := range pc.starts[:pc.count] {
		if cached == start {
			copy(dst, pc.pages[i][from-start:])
			return nil
		}
	}
	i := pc.count % len(pc.pages)
	pc.count = i
	if err := memory.ReadAt(space, uint64(start), pc.pages[i][:]); err != nil {
		return err
	}
	pc.starts[i], pc.count = start, i+1
	copy(dst, pc.pages[i][from-start:])
	return nil
}
