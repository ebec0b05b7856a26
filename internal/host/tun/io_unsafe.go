package tun

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/inet"
)

// Each packet comes and goes after a struct virtio_net_hdr. These are the places of its fields.
const (
	flagsAt, gsoTypeAt, headerLenAt, gsoSizeAt, checksumStartAt, checksumOffsetAt = 0, 1, 2, 4, 6, 8

	virtioHeaderLen = 10
)

// A device gives up the loop after so many packets or bytes, and is called again.
const turnPackets, turnBytes = 64, 256 << 10

var native = binary.NativeEndian

// buffers serve all of a fabric's devices. A packet is read, and written to its receiver, before the next is read.
type buffers struct {
	read   [virtioHeaderLen + inet.EthernetHeaderLen + inet.VLANTagLen + 1<<16]byte
	header [virtioHeaderLen]byte
	iovecs []unix.Iovec
}

// hiddenLen returns the length of the link header that a driver's frames have and the kernel's do not.
func (d *device) hiddenLen() int {
	if d.framing == inet.IPoIB {
		return inet.IPoIBHeaderLen
	}
	return 0
}

// read gives the driver the packets that the kernel has sent.
func (d *device) read(uint32) {
	if d.flow != nil {
		d.readInTurn()
		return
	}
	for packets, bytes := 0, 0; packets < turnPackets && bytes < turnBytes; packets++ {
		n, errno := d.readPacket()
		if errno != 0 {
			return
		}
		bytes += n
	}
}

// readPacket gives the driver one packet. The system call is raw, since it never blocks.
func (d *device) readPacket() (length int, errno unix.Errno) {
	buffer := d.stack.buffers.read[:]
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(d.fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
	if errno == unix.EBADFD { // a program has deleted the interface
		d.stack.hosts.Poller.Unwatch(d.fd)
	}
	if errno == 0 && n > virtioHeaderLen && int(n) <= len(buffer) {
		d.transmit(buffer[:n])
	}
	return int(n), errno
}

// transmit puts IPoIB's header in the place of the end of virtio's.
func (d *device) transmit(packet []byte) {
	var offload inet.Offload
	hidden := d.hiddenLen()
	if packet[flagsAt]&unix.VIRTIO_NET_HDR_F_NEEDS_CSUM != 0 {
		offload.ChecksumStart = hidden + int(native.Uint16(packet[checksumStartAt:]))
		offload.ChecksumOffset = int(native.Uint16(packet[checksumOffsetAt:]))
	}
	if packet[gsoTypeAt] != unix.VIRTIO_NET_HDR_GSO_NONE {
		offload.MSS = int(native.Uint16(packet[gsoSizeAt:]))
	}
	frame := packet[virtioHeaderLen-hidden:]
	if hidden > 0 {
		kind := inet.TypeIPv4
		if packet[virtioHeaderLen]>>4 == 6 {
			kind = inet.TypeIPv6
		}
		inet.PutIPoIBHeader(frame, kind)
	}
	d.driver.Transmit(frame, offload)
}

// Receive implements nic.Device. The kernel counts what it refuses.
func (d *device) Receive(parts [][]byte, offload inet.Offload) {
	b, hidden := &d.stack.buffers, d.hiddenLen()
	b.header = [virtioHeaderLen]byte{}
	if offload.MSS != 0 {
		b.header[flagsAt], b.header[gsoTypeAt] = unix.VIRTIO_NET_HDR_F_NEEDS_CSUM, unix.VIRTIO_NET_HDR_GSO_TCPV4
		kind, _ := d.framing.Split(parts[0])
		if kind == inet.TypeIPv6 {
			b.header[gsoTypeAt] = unix.VIRTIO_NET_HDR_GSO_TCPV6
		}
		native.PutUint16(b.header[headerLenAt:], uint16(len(parts[0])-hidden))
		native.PutUint16(b.header[gsoSizeAt:], uint16(offload.MSS))
		native.PutUint16(b.header[checksumStartAt:], uint16(offload.ChecksumStart-hidden))
		native.PutUint16(b.header[checksumOffsetAt:], uint16(offload.ChecksumOffset))
	}
	b.iovecs = append(b.iovecs[:0], iovec(b.header[:]), iovec(parts[0][hidden:]))
	for _, part := range parts[1:] {
		b.iovecs = append(b.iovecs, iovec(part))
	}
	_, _, _ = unix.RawSyscall(unix.SYS_WRITEV, uintptr(d.fd), uintptr(unsafe.Pointer(&b.iovecs[0])), uintptr(len(b.iovecs)))
}

func iovec(part []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(part)}
	v.SetLen(len(part))
	return v
}
