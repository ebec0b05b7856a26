package vfiouser

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/loop"
)

// none stands for no descriptor.
const none = -1

// interrupts are the client's eventfds.
type interrupts struct {
	poller  *loop.Poller
	vectors []vector

	// INTx is a level, so it masks itself when it fires, until the client has seen the guest serve it.
	intx, unmask     int
	asserted, masked bool
}

type vector struct {
	eventfd int
	pending bool // it was signalled before it had an eventfd
}

func (i *interrupts) setVectors(n int) { i.vectors = slices.Repeat([]vector{{eventfd: none}}, n) }

// SignalMSIX implements pci.Interrupts.
func (i *interrupts) SignalMSIX(n int) {
	v := &i.vectors[n]
	v.pending = v.eventfd == none
	if !v.pending {
		signal(v.eventfd)
	}
}

// SetINTx implements pci.Interrupts.
func (i *interrupts) SetINTx(asserted bool) {
	i.asserted = asserted
	i.setMasked(i.masked)
}

func (i *interrupts) setMasked(masked bool) {
	i.masked = masked
	if i.asserted && !i.masked && i.intx != none {
		i.masked = true
		signal(i.intx)
	}
}

var one = order.AppendUint64(nil, 1)

// signal looks first, because a write to a full eventfd waits, and O_NONBLOCK is the client's to change.
func signal(eventfd int) {
	ready := [1]unix.PollFd{{Fd: int32(eventfd), Events: unix.POLLOUT}}
	_, _ = unix.Poll(ready[:], 0) // it does not wait, and a failure leaves Revents 0
	if ready[0].Revents&unix.POLLOUT != 0 {
		_, _ = unix.Write(eventfd, one)
	}
}

func replace(fd *int, with int) {
	if *fd != none {
		unix.Close(*fd)
	}
	*fd = with
}

func (i *interrupts) disableMSIX() {
	for n := range i.vectors {
		replace(&i.vectors[n].eventfd, none)
		i.vectors[n].pending = false
	}
}

func (i *interrupts) disableINTx() {
	replace(&i.intx, none)
	_ = i.setUnmask(none) // only watching can fail
	i.masked = false
}

// setUnmask takes the eventfd by which KVM says that the guest has served INTx. It is never read, since that could wait.
func (i *interrupts) setUnmask(eventfd int) error {
	if i.unmask != none {
		i.poller.Unwatch(i.unmask)
	}
	replace(&i.unmask, eventfd)
	if eventfd == none {
		return nil
	}
	return i.poller.Watch(eventfd, unix.EPOLLIN|unix.EPOLLET, func(uint32) { i.setMasked(false) })
}

func (i *interrupts) count(index uint32) uint32 {
	switch index {
	case indexINTx, indexError:
		return 1
	case indexMSIX:
		return uint32(len(i.vectors))
	}
	return 0
}

func (s *session) irqInfo(m *message, reply []byte) ([]byte, error) {
	index := order.Uint32(m.payload[8:])
	if index >= numIRQs {
		return nil, invalid("there is no kind of interrupt %d", index)
	}
	flags := uint32(irqInfoEventFD)
	if index == indexINTx {
		flags |= irqInfoMaskable | irqInfoAutomasked
	}
	return appendWords(reply, 16, flags, index, s.interrupts.count(index)), nil
}

func (s *session) setIRQs(m *message, reply []byte) ([]byte, error) {
	i := &s.interrupts
	flags, index := order.Uint32(m.payload[4:]), order.Uint32(m.payload[8:])
	start, count := order.Uint32(m.payload[12:]), order.Uint32(m.payload[16:])
	if uint64(start)+uint64(count) > uint64(i.count(index)) {
		return nil, invalid("there are %d interrupts of kind %d, and not %d from number %d", i.count(index), index, count, start)
	}
	isINTx := index == indexINTx && count == 1
	switch {
	case index == indexError: // QEMU warns of a device without it. It stands for an error of the bus, which never comes.
	case flags == irqDataNone|irqActionTrigger && count == 0:
		i.disable(index)
	case flags == irqDataNone|irqActionMask && isINTx:
		i.setMasked(true)
	case flags == irqDataNone|irqActionUnmask && isINTx:
		i.setMasked(false)
	case flags == irqDataEventFD|irqActionTrigger, flags == irqDataEventFD|irqActionUnmask && isINTx:
		eventfds, err := m.takeEventfds(int(count))
		if err != nil {
			return nil, err
		}
		if flags&irqActionUnmask != 0 {
			return reply, i.setUnmask(eventfds[0])
		}
		i.setTriggers(index, int(start), eventfds)
	default:
		return nil, invalid("softib does not have the flags %#x for %d interrupts of kind %d", flags, count, index)
	}
	return reply, nil
}

func (i *interrupts) disable(index uint32) {
	switch index {
	case indexINTx:
		i.disableINTx()
	case indexMSIX:
		i.disableMSIX()
	}
}

func (i *interrupts) setTriggers(index uint32, start int, eventfds []int) {
	for n, fd := range eventfds {
		if index == indexINTx {
			replace(&i.intx, fd)
			i.setMasked(i.masked)
			continue
		}
		v := &i.vectors[start+n]
		replace(&v.eventfd, fd)
		if v.pending {
			i.SignalMSIX(start + n)
		}
	}
}

// takeEventfds returns count descriptors. A message that has none takes the interrupts' eventfds away.
func (m *message) takeEventfds(count int) ([]int, error) {
	if len(m.files) == 0 {
		return slices.Repeat([]int{none}, count), nil
	}
	if len(m.files) != count || slices.ContainsFunc(m.files, isNoEventfd) {
		return nil, invalid("its %d descriptors are not the eventfds of %d interrupts", len(m.files), count)
	}
	files := m.files
	m.files = nil
	return files, nil
}

func isNoEventfd(fd int) bool {
	name, _ := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
	return name != "anon_inode:[eventfd]"
}
