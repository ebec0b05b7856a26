package uverbs

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/linux/linuxtest"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/drivers"
)

const interfaceIndex = 77

// program has a device open, and sends write commands either as they are or wrapped in an ioctl.
type program struct {
	*linuxtest.Caller
	t       testing.TB
	cluster clustertest.Cluster
	adapter *adapter.Adapter
	driver  *provider.Driver
	file    linux.File
	wrapped bool
	asyncFD int
}

func open(t *testing.T, layer fabric.LinkLayer) *program {
	return openShape(t, cluster.Shape{LinkLayer: layer})
}

func openShape(t testing.TB, shape cluster.Shape) *program {
	return openDriver(t, shape, drivers.For(cmp.Or(shape.Model, &model.Soft)))
}

// openDriver also checks that closing the device frees all that the test has made.
func openDriver(t testing.TB, shape cluster.Shape, driver *provider.Driver) *program {
	c := clustertest.New(t, "star:2", shape)
	p := &program{Caller: linuxtest.NewCaller(t, c.Hosts[0]), t: t, cluster: c, driver: driver, adapter: c.Hosts[0].Adapters()[0]}
	p.file = Device{Adapter: p.adapter, Driver: driver, Interfaces: []int{interfaceIndex, interfaceIndex + 1}}.Open()
	fd := p.Add(p.file)
	t.Cleanup(func() {
		p.Close(fd)
		if p.adapter.Counts() != (adapter.Counts{}) {
			t.Errorf("closing the device left %+v", p.adapter.Counts())
		}
	})
	return p
}

func openContext(t *testing.T, layer fabric.LinkLayer) *program {
	p := open(t, layer)
	p.asyncFD = int(ask[abi.GetContextResp](p, abi.CmdGetContext, uint64(0)).AsyncFD)
	return p
}

func bothWays(t *testing.T, test func(*testing.T, *program)) {
	for name, wrapped := range map[string]bool{"write": false, "ioctl": true} {
		t.Run(name, func(t *testing.T) {
			p := openContext(t, fabric.InfiniBand)
			p.wrapped = wrapped
			test(t, p)
		})
	}
}

func encode(values ...any) (data []byte) {
	for _, v := range values {
		var err error
		if data, err = binary.Append(data, binary.LittleEndian, v); err != nil {
			panic(err)
		}
	}
	return data
}

// command returns the response, followed by the driver's.
func (p *program) command(id abi.Command, in, driverIn []byte, out, driverOut int) (_ []byte, err error) {
	at := p.Put(slices.Repeat([]byte{0xee}, out+driverOut))
	switch {
	case p.wrapped:
		_, err = p.ioctl(abi.MethodInvokeWrite, p.in(abi.AttrInvokeWriteCmd, uint64(id)),
			p.in(abi.AttrInvokeCoreIn, in), p.in(abi.AttrDriverIn, driverIn),
			abi.Attr{AttrID: abi.AttrInvokeCoreOut, Len: uint16(out), Data: uint64(at)},
			abi.Attr{AttrID: abi.AttrDriverOut, Len: uint16(driverOut), Data: uint64(at) + uint64(out)})
	case id&abi.CmdExtended != 0:
		_, err = p.file.Write(p, encode(abi.CmdHdr{Command: uint32(id), InWords: uint16(len(in) / 8), OutWords: uint16(out / 8)},
			abi.ExCmdHdr{Response: uint64(at), ProviderInWords: uint16(len(driverIn) / 8), ProviderOutWords: uint16(driverOut / 8)},
			in, driverIn))
	default:
		if out > 0 && len(in) >= 8 {
			in = encode(at, in[8:])
		}
		header := abi.CmdHdr{Command: uint32(id), InWords: uint16(2 + (len(in)+len(driverIn))/4), OutWords: uint16((out + driverOut) / 4)}
		_, err = p.file.Write(p, encode(header, in, driverIn))
	}
	p.cluster.RunPending()
	return p.Bytes(at, out+driverOut), err
}

// askDriver runs a command that must succeed.
func askDriver[Out, DriverOut any](p *program, id abi.Command, in any) (Out, DriverOut) {
	p.t.Helper()
	out, err := p.command(id, encode(in), nil, abi.Size[Out](), abi.Size[DriverOut]())
	if err != nil || p.Faulted {
		p.t.Fatalf("%s: %v (faulted: %v)", commands[id].name, err, p.Faulted)
	}
	return abi.Decode[Out](out), abi.Decode[DriverOut](out[abi.Size[Out]():])
}

type nothing struct{}

func ask[Out any](p *program, id abi.Command, in any) Out {
	p.t.Helper()
	out, _ := askDriver[Out, nothing](p, id, in)
	return out
}

// try runs a command with room enough for any response.
func (p *program) try(id abi.Command, in any) error {
	_, err := p.command(id, encode(in), nil, commands[id].out, 64)
	return err
}

func (p *program) ioctl(m abi.Method, attrs ...abi.Attr) ([]abi.Attr, error) {
	header := abi.IoctlHdr{Length: uint16(24 + 16*len(attrs)), Method: m, NumAttrs: uint16(len(attrs)), DriverID: p.driver.ID}
	at := p.Put(encode(header, attrs))
	_, err := p.file.Ioctl(p, abi.VerbsIoctl, at)
	for i := range attrs {
		attrs[i] = abi.Decode[abi.Attr](p.Bytes(at+linux.Address(24+16*i), 16))
	}
	return attrs, err
}

func (p *program) mustIoctl(m abi.Method, attrs ...abi.Attr) []abi.Attr {
	p.t.Helper()
	attrs, err := p.ioctl(m, attrs...)
	if err != nil || p.Faulted {
		p.t.Fatalf("%s: %v (faulted: %v)", methods[m].name, err, p.Faulted)
	}
	return attrs
}

func (p *program) in(id abi.AttrID, value any) abi.Attr {
	data := encode(value)
	attr := abi.Attr{AttrID: id, Len: uint16(len(data)), Flags: abi.AttrMandatory, Data: abi.Decode[uint64](data)}
	if len(data) > 8 {
		attr.Data = uint64(p.Put(data))
	}
	return attr
}

func (p *program) out(id abi.AttrID, size int) abi.Attr {
	return abi.Attr{AttrID: id, Len: uint16(size), Flags: abi.AttrMandatory, Data: uint64(p.Put(make([]byte, size)))}
}

func named[N int | uint32 | uint64](id abi.AttrID, handle N) abi.Attr {
	return abi.Attr{AttrID: id, Flags: abi.AttrMandatory, Data: uint64(handle)}
}

func result[T any](p *program, attr abi.Attr) T {
	p.t.Helper()
	if attr.Flags&abi.AttrValidOutput == 0 {
		p.t.Errorf("attribute %d is not marked as written", attr.AttrID)
	}
	return abi.Decode[T](p.Bytes(linux.Address(attr.Data), int(attr.Len)))
}

func wantErrno(t *testing.T, what string, err error, want unix.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, unix.ErrnoName(want))
	}
}

// mmap maps a ring as the provider does.
func (p *program) mmap(m abi.RXEMapping) []byte {
	p.t.Helper()
	place, err := p.file.Mmap(p, m.Offset, uint64(m.Size))
	if err != nil {
		p.t.Fatal(err)
	}
	ring, err := unix.Mmap(place.FD, int64(place.Offset), int(m.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { _ = unix.Munmap(ring) })
	return ring
}

// Offsets within struct rxe_queue_buf.
const (
	maskOffset     = 4
	producerOffset = 128
)

func slots(ring []byte) int { return int(abi.Decode[uint32](ring[maskOffset:])) }

func (p *program) read(fd, size int) ([]byte, error) {
	f, _ := p.File(fd)
	return f.Read(p, size)
}

// objects is one of each kind, with the QP in RESET.
type objects struct {
	pd      uint32
	channel int
	cq      abi.CreateCQResp
	qp      abi.CreateQPResp
	rings   abi.RXECreateQPResp
}

const cqUserHandle, qpUserHandle = 0xc9, 0x99

func (p *program) makeObjects(qpType uint8) (o objects) {
	o.pd = ask[uint32](p, abi.CmdAllocPD, uint64(0))
	o.channel = int(ask[uint32](p, abi.CmdCreateCompChannel, uint64(0)))
	o.cq, _ = askDriver[abi.CreateCQResp, abi.RXEMapping](p, abi.CmdCreateCQ,
		abi.CreateCQ{UserHandle: cqUserHandle, CQE: 10, CompChannel: int32(o.channel)})
	o.qp, o.rings = askDriver[abi.CreateQPResp, abi.RXECreateQPResp](p, abi.CmdCreateQP, abi.CreateQP{QPInit: o.qpInit(qpType)})
	return o
}

func (o objects) qpInit(qpType uint8) abi.QPInit {
	return abi.QPInit{
		UserHandle: qpUserHandle, PDHandle: o.pd, SendCQHandle: o.cq.CQHandle, RecvCQHandle: o.cq.CQHandle, QPType: qpType,
		QPCap: abi.QPCap{MaxSendWR: 10, MaxRecvWR: 20, MaxSendSGE: 2, MaxRecvSGE: 3, MaxInlineData: 64},
	}
}

func (p *program) moveTo(state adapter.State, mask adapter.AttrMask, attr abi.ModifyQP) {
	p.t.Helper()
	attr.QPState, attr.AttrMask = uint8(state), uint32(mask|adapter.AttrState)
	ask[nothing](p, abi.CmdModifyQP, attr)
}

// connect brings an RC QP to RTS, connected to itself, and returns the attributes that it used.
func (p *program) connect(qp abi.CreateQPResp) abi.ModifyQP {
	p.t.Helper()
	attr := abi.ModifyQP{
		QPHandle: qp.QPHandle, PortNum: 1, QPAccessFlags: 6, DestQPNum: qp.QPN, PathMTU: 3, RQPSN: 0x123456, SQPSN: 0x654321,
		MaxRdAtomic: 4, MaxDestRdAtomic: 8, MinRNRTimer: 12, Timeout: 14, RetryCnt: 5, RNRRetry: 6,
		Dest: abi.QPDest{PortNum: 1, DLID: uint16(p.cluster.At("node1:1").LID), SL: 3},
	}
	p.bringUp(attr)
	return attr
}

func (p *program) bringUp(attr abi.ModifyQP) {
	p.t.Helper()
	p.moveTo(adapter.Init, adapter.AttrPKeyIndex|adapter.AttrPort|adapter.AttrAccess, attr)
	p.moveTo(adapter.RTR, adapter.AttrPath|adapter.AttrPathMTU|adapter.AttrDestQP|adapter.AttrReceivePSN|
		adapter.AttrMaxDestRdAtomic|adapter.AttrMinRNRTimer, attr)
	p.moveTo(adapter.RTS, adapter.AttrSendPSN|adapter.AttrMaxRdAtomic|adapter.AttrRetryCount|adapter.AttrRNRRetry|adapter.AttrTimeout, attr)
}
