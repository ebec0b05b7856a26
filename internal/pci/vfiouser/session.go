package vfiouser

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/pci"
	"github.com/softib/softib/internal/why"
)

// session is what a client has set up, and the handlers of its commands.
type session struct {
	// OnRefusal, if set, hears why a command was refused. The client gets only an errno.
	OnRefusal func(error)
	// OnUnsharedRAM, if set, hears that the machine is starting with a part of its RAM out of reach.
	OnUnsharedRAM func(error)

	function   pci.Function
	memory     memory.Guest
	interrupts interrupts
	negotiated bool
	wasReset   bool
	reply      []byte // room for a payload
}

type message struct {
	header
	payload []byte
	files   []int // a handler that keeps them sets this to nil
}

// A handler appends the payload of its reply.
type handler struct {
	name    string
	minSize int // of the payload
	run     func(s *session, m *message, reply []byte) ([]byte, error)
}

var handlers = map[command]handler{
	cmdVersion:       {"VERSION", 4, (*session).version},
	cmdDMAMap:        {"DMA_MAP", 32, (*session).dmaMap},
	cmdDMAUnmap:      {"DMA_UNMAP", 24, (*session).dmaUnmap},
	cmdGetInfo:       {"DEVICE_GET_INFO", 4, (*session).deviceInfo},
	cmdGetRegionInfo: {"DEVICE_GET_REGION_INFO", 32, (*session).regionInfo},
	cmdGetIRQInfo:    {"DEVICE_GET_IRQ_INFO", 16, (*session).irqInfo},
	cmdSetIRQs:       {"DEVICE_SET_IRQS", 20, (*session).setIRQs},
	cmdRegionRead:    {"REGION_READ", accessSize, (*session).regionRead},
	cmdRegionWrite:   {"REGION_WRITE", accessSize, (*session).regionWrite},
	cmdReset:         {"DEVICE_RESET", 0, (*session).reset},
}

func (s *session) open(p *loop.Poller, plug func(pci.Bus) pci.Function) {
	s.interrupts = interrupts{poller: p, intx: none, unmask: none}
	s.function = plug(pci.Bus{Memory: &s.memory, Interrupts: &s.interrupts})
	s.interrupts.setVectors(s.function.Vectors())
}

func (s *session) close() {
	s.function.Close()
	s.interrupts.disableINTx()
	s.interrupts.disableMSIX()
	s.memory.UnmapAll()
}

// serve performs a command and appends its reply to out. An error means that the client must be dropped.
func (s *session) serve(m message, out []byte) ([]byte, error) {
	if m.flags&typeMask != 0 || !s.negotiated && m.command != cmdVersion {
		closeAll(m.files)
		return out, fmt.Errorf("the client does not speak vfio-user: it sent message %d with flags %#x out of turn", m.command, m.flags)
	}
	payload, err := s.run(&m)
	closeAll(m.files)
	h := header{id: m.id, command: m.command, flags: typeReply}
	if err != nil {
		h.flags, h.errno, payload = typeReply|flagError, uint32(errnoOf(err)), nil
	}
	if m.flags&flagNoReply == 0 {
		h.size = uint32(headerSize + len(payload))
		out = append(h.appendTo(out), payload...)
	}
	if !s.negotiated || errors.Is(err, memory.ErrNotShared) {
		return out, err
	}
	if err != nil && s.OnRefusal != nil {
		s.OnRefusal(err)
	}
	return out, nil
}

func errnoOf(err error) unix.Errno {
	if errors.Is(err, memory.ErrNotShared) {
		return unix.ENOTSUP
	}
	return why.Errno(err)
}

func (s *session) run(m *message) ([]byte, error) {
	h, ok := handlers[m.command]
	if !ok {
		return nil, why.Errorf(unix.ENOTSUP, "softib does not have vfio-user's command %d", m.command)
	}
	if len(m.payload) < h.minSize {
		return nil, invalid("vfio-user's %s has %d bytes, and needs %d", h.name, len(m.payload), h.minSize)
	}
	reply, err := h.run(s, m, s.reply[:0])
	if err != nil {
		return nil, fmt.Errorf("vfio-user's %s: %w", h.name, err)
	}
	s.reply = reply
	return reply, nil
}

func invalid(format string, args ...any) error { return why.Errorf(unix.EINVAL, format, args...) }

// version ignores the client's limits, since the server sends it no commands and no descriptors.
func (s *session) version(m *message, reply []byte) ([]byte, error) {
	major := order.Uint16(m.payload)
	if major != 0 {
		return nil, why.Errorf(unix.ENOTSUP, "the client has major version %d, and softib has 0", major)
	}
	s.negotiated = true
	reply = appendWords(reply, 0) // version 0.0
	return fmt.Appendf(reply, `{"capabilities":{"max_msg_fds":%d,"max_data_xfer_size":%d,"max_dma_maps":%d}}`+"\x00",
		maxDescriptors, maxTransfer, memory.MaxGuestRanges), nil
}

func (s *session) dmaMap(m *message, reply []byte) ([]byte, error) {
	flags, offset := order.Uint32(m.payload[4:]), order.Uint64(m.payload[8:])
	addr, length := order.Uint64(m.payload[16:]), order.Uint64(m.payload[24:])
	fd := none
	if len(m.files) > 0 {
		fd = m.files[0]
	}
	return reply, s.memory.Map(addr, length, fd, offset, flags&dmaMapFlagWrite != 0)
}

func (s *session) dmaUnmap(m *message, reply []byte) ([]byte, error) {
	flags, addr, length := order.Uint32(m.payload[4:]), order.Uint64(m.payload[8:]), order.Uint64(m.payload[16:])
	reply = append(reply, m.payload[:24]...)
	switch flags {
	case 0:
		return reply, s.memory.Unmap(addr, length)
	case dmaUnmapFlagAll:
		s.memory.UnmapAll()
		return reply, nil
	}
	return nil, invalid("softib does not have the flags %#x", flags)
}

// deviceInfo comes after QEMU has told of its RAM (vfio_user_device_attach), and a refusal keeps the machine from starting.
func (s *session) deviceInfo(_ *message, reply []byte) ([]byte, error) {
	return appendWords(reply, 16, deviceFlagsReset|deviceFlagsPCI, numRegions, numIRQs), s.memory.CheckShared()
}

// regionInfo offers no region for mapping. With one, QEMU would wait for a reply to every write (vfio_user_get_region_info).
func (s *session) regionInfo(m *message, reply []byte) ([]byte, error) {
	index := order.Uint32(m.payload[8:])
	if index >= numRegions {
		return nil, invalid("there is no region %d", index)
	}
	size := s.function.Size(pci.Region(index))
	var flags uint32
	if size > 0 {
		flags = regionFlagRead | regionFlagWrite
	}
	reply = appendWords(reply, 32, flags, index, 0)
	reply = order.AppendUint64(reply, size)
	return order.AppendUint64(reply, 0), nil
}

// access is the start of a read or a write.
type access struct {
	offset uint64
	region pci.Region
	count  uint64
}

func (s *session) parseAccess(payload []byte) (access, error) {
	a := access{order.Uint64(payload), pci.Region(order.Uint32(payload[8:])), uint64(order.Uint32(payload[12:]))}
	size := s.function.Size(a.region)
	if a.count == 0 || a.count > maxTransfer || a.offset >= size || a.count > size-a.offset {
		return a, invalid("%d bytes at %#x are no access to region %d, which has %d", a.count, a.offset, a.region, size)
	}
	return a, nil
}

func (s *session) regionRead(m *message, reply []byte) ([]byte, error) {
	a, err := s.parseAccess(m.payload)
	if err != nil {
		return nil, err
	}
	reply = append(reply, m.payload[:accessSize]...)
	reply = append(reply, make([]byte, a.count)...)
	s.function.Read(a.region, a.offset, reply[accessSize:])
	return reply, nil
}

func (s *session) regionWrite(m *message, reply []byte) ([]byte, error) {
	a, err := s.parseAccess(m.payload)
	if err != nil {
		return nil, err
	}
	data := m.payload[accessSize:]
	if uint64(len(data)) != a.count {
		return nil, invalid("it has %d bytes of data, and says %d", len(data), a.count)
	}
	s.function.Write(a.region, a.offset, data)
	return append(reply, m.payload[:accessSize]...), nil
}

// reset first comes when QEMU has built its machine, with all its RAM, and before the guest runs.
func (s *session) reset(_ *message, reply []byte) ([]byte, error) {
	if !s.wasReset && s.OnUnsharedRAM != nil {
		if err := s.memory.CheckAllShared(); err != nil {
			s.OnUnsharedRAM(err)
		}
	}
	s.wasReset = true
	s.function.Reset()
	return reply, nil
}
