package ucma

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/linux/linuxtest"
	"github.com/softib/softib/internal/loop"
)

// channel is a program's open rdma_cm file.
type channel struct {
	*linuxtest.Caller
	t        testing.TB
	loop     *loop.Loop
	file     *file
	fd       int
	response uint64 // the address of room for any response
}

const responseRoom = 1024

// newChannel returns a channel on the first host of a new fabric, at 127.77.0.1.
func newChannel(t testing.TB) *channel {
	c := clustertest.New(t, "star:2", cluster.Shape{})
	ch := channel{Caller: linuxtest.NewCaller(t, c.Hosts[0]), t: t, loop: c.Fabric.Loop, file: &file{device: NewDevice(linux.DeviceNumber{})}}
	ch.response = uint64(ch.Put(make([]byte, responseRoom)))
	return ch.another()
}

// another opens the device again.
func (ch channel) another() *channel {
	f, err := ch.file.device.Open(ch.Caller)
	if err != nil {
		ch.t.Fatal(err)
	}
	ch.file, ch.fd = f.(*file), ch.Add(f)
	return &ch
}

func message[T any](cmd abi.UCMACommand, req T) []byte {
	return slices.Concat(abi.Bytes(&abi.UCMAHeader{Cmd: cmd, In: uint16(abi.Size[T]()), Out: responseRoom}), abi.Bytes(&req))
}

func (ch *channel) write(data []byte) (err error) {
	ch.loop.Do(func() { _, err = ch.file.Write(ch.Caller, data) })
	return err
}

// want writes a command, which must end with the given error, or nil.
func (ch *channel) want(want error, data []byte) {
	ch.t.Helper()
	if err := ch.write(data); !errors.Is(err, want) {
		ch.t.Fatalf("command %d ended with %v, want %v", data[0], err, want)
	}
}

// ask writes a command that must succeed, and returns its response.
func ask[R any](ch *channel, data []byte) R {
	ch.t.Helper()
	ch.want(nil, data)
	return abi.Decode[R](ch.Bytes(linux.Address(ch.response), responseRoom))
}

func sockaddr(text string) (s abi.SockaddrIn6) {
	encodeAddr(s[:], rdmacm.IPAddr(netip.MustParseAddrPort(text)))
	return s
}

func (ch *channel) create(space rdmacm.PortSpace, uid uint64) uint32 {
	ch.t.Helper()
	return ask[uint32](ch, message(abi.UCMACmdCreateID, abi.UCMACreateID{UID: uid, PS: uint16(space), Response: ch.response}))
}

func (ch *channel) getEvent() []byte {
	return message(abi.UCMACmdGetEvent, abi.UCMAGetEvent{Response: ch.response})
}

func (ch *channel) destroy(id uint32) []byte {
	return message(abi.UCMACmdDestroyID, abi.UCMADestroyID{ID: id, Response: ch.response})
}

func (ch *channel) event(kind rdmacm.EventKind) abi.UCMAEventResp {
	ch.t.Helper()
	e := ask[abi.UCMAEventResp](ch, ch.getEvent())
	if e.Event != uint32(kind) {
		ch.t.Fatalf("got event %d with status %d, want %d", e.Event, e.Status, kind)
	}
	return e
}

func (ch *channel) wantNoEvent() {
	ch.t.Helper()
	if ch.want(linux.ErrWouldBlock, ch.getEvent()); ch.Readable(ch.fd) {
		ch.t.Error("a channel with no event is readable")
	}
}

// The helpers below use the commands that came before AF_IB, which no library sends here.

const serverAddr = "127.77.0.1:7000"

func (ch *channel) listen(backlog uint32) uint32 {
	ch.t.Helper()
	id := ch.create(rdmacm.TCP, 0x11)
	ch.want(nil, message(abi.UCMACmdBindIP, abi.UCMABindIP{ID: id, Addr: sockaddr(serverAddr)}))
	ch.want(nil, message(abi.UCMACmdListen, abi.UCMAListen{ID: id, Backlog: backlog}))
	return id
}

func (ch *channel) resolved(space rdmacm.PortSpace) uint32 {
	ch.t.Helper()
	id := ch.create(space, 0x22)
	ch.want(nil, message(abi.UCMACmdResolveIP, abi.UCMAResolveIP{ID: id, DstAddr: sockaddr(serverAddr)}))
	ch.event(rdmacm.AddrResolved)
	return id
}

func (ch *channel) routed() uint32 {
	ch.t.Helper()
	id := ch.resolved(rdmacm.TCP)
	ch.want(nil, message(abi.UCMACmdResolveRoute, abi.UCMAResolveRoute{ID: id, TimeoutMS: 1000}))
	ch.event(rdmacm.RouteResolved)
	return id
}

func connect(id uint32) []byte {
	return message(abi.UCMACmdConnect, abi.UCMAConnect{ID: id, ConnParam: abi.UCMAConnParam{QPNum: 100 + id, Valid: 1},
		ECE: abi.UCMAECE{VendorID: 0x15b3, AttrMod: 7}})
}

func accept(id uint32) []byte {
	return message(abi.UCMACmdAccept, abi.UCMAAccept{ID: id, UID: 0x33, ConnParam: abi.UCMAConnParam{QPNum: 100 + id, Valid: 1}})
}
