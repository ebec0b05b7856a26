package uverbs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/linux/linuxtest"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/why/whytest"
)

// An action is a kind of step in a fuzzer's script.
type action uint8

const (
	doCommand     action = iota // framed well: its number, whether wrapped in an ioctl, the driver's input, the input
	doMethod                    // framed well: which, then what fill takes
	doWrite                     // any bytes
	doIoctl                     // any bytes
	doStore                     // to the program's own memory: an offset, then the bytes
	doMappedStore               // to a page that mmap gives: which, an offset, then the bytes
	doRead                      // from each event file
	doWait                      // milliseconds
	actions
)

const (
	extendedBit  = 0x80 // of a script's command number
	driverInSize = 48
	pageSize     = 4096

	// Keys are random, so a script has these in their place, in either byte order.
	regionKey    uint32 = 0xa1a2a3a4
	windowKey    uint32 = 0xb1b2b3b4
	spareRingKey uint32 = 0xc1c2c3c4
)

// methodIDs lists the methods of uverbs, and then those of the driver.
func (p *program) methodIDs() []abi.Method {
	byNumber := func(a, b abi.Method) int { return int(a.Object)<<16 + int(a.ID) - int(b.Object)<<16 - int(b.ID) }
	return append(slices.SortedFunc(maps.Keys(methods), byNumber), slices.SortedFunc(maps.Keys(p.driver.Methods), byNumber)...)
}

func driverInput(start linuxtest.Script) []byte { return start.Take(driverInSize) }

func commandStep(id abi.Command, wrapped bool, driverIn []byte, in any) []byte {
	number := byte(id)
	if id&abi.CmdExtended != 0 {
		number |= extendedBit
	}
	return linuxtest.Step(doCommand, number, wrapped, driverInput(driverIn), in)
}

// bareErrnos need no cause. They answer a library's probe, or say that an address or a descriptor is bad.
var bareErrnos = []error{unix.ENOSPC, unix.EPROTONOSUPPORT, unix.ENODEV, unix.ENODATA, unix.EFAULT, unix.EBADF}

// perform returns the last step's error. Any other refusal must have a cause.
func (p *populated) perform(script []byte) (err error) {
	for kind, body := range linuxtest.Steps(script, actions) {
		err = p.step(kind, p.withKeys(body))
		if _, explained := errors.AsType[*why.Error](err); err != nil && !explained && !slices.Contains(bareErrnos, err) {
			p.t.Errorf("a refusal without its cause: %v", err)
		}
		p.cluster.RunPending()
	}
	whytest.WantNoBug(p.t, p.cluster.Fabric.Why.Entries())
	return err
}

func (p *populated) step(kind action, body linuxtest.Script) (err error) {
	switch kind {
	case doCommand:
		id := abi.Command(body.Byte())
		if id&extendedBit != 0 {
			id ^= extendedBit | abi.CmdExtended
		}
		p.wrapped = body.Byte()%2 == 1
		driverIn := body.Take(driverInSize)
		_, err = p.command(id, body.Take((max(commands[id].in, len(body))+7)&^7), driverIn, commands[id].out, 32)
	case doMethod:
		ids := p.methodIDs()
		id := ids[int(body.Byte())%len(ids)]
		_, err = p.ioctl(id, p.fill(id, body)...)
	case doWrite:
		_, err = p.file.Write(p, body)
	case doIoctl:
		_, err = p.file.Ioctl(p, abi.VerbsIoctl, p.Put(body))
	case doStore:
		offset := body.Uint32() % memorySize
		copy(p.Bytes(p.memory, memorySize)[offset:], body)
	case doMappedStore:
		offset := p.pages[int(body.Byte())%len(p.pages)]
		within := uint64(body.Uint32() % pageSize)
		p.storeMapped(offset, within, body)
	case doRead:
		_, _ = p.read(p.asyncFD, abi.Size[abi.AsyncEventDesc]()) // there may be none
		_, _ = p.read(p.channel, 8)
	case doWait:
		p.cluster.Fabric.Loop.Advance(time.Duration(body.Byte()) * time.Millisecond)
	}
	return err
}

func (p *populated) withKeys(data []byte) []byte {
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, pair := range [][2]uint32{{regionKey, p.key}, {windowKey, p.window}, {spareRingKey, p.ringKeys[spareRing]}} {
			data = bytes.ReplaceAll(data, order.AppendUint32(nil, pair[0]), order.AppendUint32(nil, pair[1]))
		}
	}
	return data
}

// storeMapped stops at the page's end, and stores nothing where a program would get SIGBUS.
func (p *populated) storeMapped(offset, within uint64, data []byte) {
	place, err := p.file.Mmap(p, offset, pageSize)
	var st unix.Stat_t
	if err == nil && unix.Fstat(place.FD, &st) == nil && place.Offset < uint64(st.Size) {
		if _, err := unix.Pwrite(place.FD, data[:min(len(data), int(pageSize-within))], int64(place.Offset+within)); err != nil {
			p.t.Fatal(err)
		}
	}
}

func (p *program) fill(method abi.Method, s linuxtest.Script) (attrs []abi.Attr) {
	driverIn, specs := s.Take(driverInSize), ioctl.Specs{}
	maps.Copy(specs, methods[method].attrs)
	maps.Copy(specs, p.driver.Methods[method].Attrs)
	if _, isDrivers := p.driver.Methods[method]; !isDrivers {
		attrs = []abi.Attr{p.in(abi.AttrDriverIn, driverIn), p.out(abi.AttrDriverOut, 32)}
	}
	for _, id := range slices.Sorted(maps.Keys(specs)) {
		switch spec := specs[id]; {
		case spec.Optional && s.Byte() == 0:
		case spec.Kind == ioctl.KindObject:
			attrs = append(attrs, named(id, int(int8(s.Byte()))))
		case spec.Kind == ioctl.KindInput:
			attrs = append(attrs, p.in(id, s.Take(max(spec.MinLength, min(spec.MaxLength, 32)))))
		default:
			attrs = append(attrs, p.out(id, max(spec.MinLength, min(spec.MaxLength, 64))))
		}
	}
	return attrs
}

func fuzzScripts(f *testing.F) {
	f.Fuzz(func(t *testing.T, device uint8, script []byte) {
		_ = populate(t, device).perform(script) // which has checked it
	})
}

// FuzzCommands sends commands and methods with any contents to a context that has objects of
// every kind. Each must succeed or be explained, and closing the device must free everything.
func FuzzCommands(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for device := range uint8(len(fuzzedShapes)) {
		p := populate(f, device)
		samples := p.samples()
		for _, id := range slices.Sorted(maps.Keys(samples)) {
			f.Add(device, commandStep(id, random.IntN(2) == 0, p.buffers(id, spareRing), samples[id]))
		}
		for i := range p.methodIDs() {
			f.Add(device, linuxtest.Step(doMethod, uint8(i), make([]byte, 2*driverInSize)))
			small := make([]byte, 100) // numbers, which get past the checks
			for i := range small {
				small[i] = [8]byte{1, 2}[random.IntN(8)]
			}
			f.Add(device, linuxtest.Step(doMethod, uint8(i), driverInput(p.buffers(abi.CmdCreateQP, spareRing)), small))
		}
		f.Add(device, linuxtest.Step(doWrite, abi.CmdHdr{Command: uint32(abi.CmdDeallocPD), InWords: 3}, uint32(spare)))
		f.Add(device, linuxtest.Step(doWrite, abi.CmdHdr{Command: uint32(abi.CmdExtended | abi.CmdQueryDevice), InWords: 1, OutWords: 40},
			abi.ExCmdHdr{Response: uint64(p.memory)}, uint64(0)))
		f.Add(device, linuxtest.Step(doIoctl, abi.IoctlHdr{Length: 40, Method: abi.MethodInvokeWrite, NumAttrs: 1,
			DriverID: p.driver.ID}, p.in(abi.AttrInvokeWriteCmd, abi.CmdQueryDevice))) // the library's probe
		f.Add(device, linuxtest.Step(doIoctl, abi.IoctlHdr{Length: 40, Method: abi.MethodPDDestroy, NumAttrs: 1,
			DriverID: p.driver.ID}, named(abi.AttrHandle, spare)))
	}
	fuzzScripts(f)
}

// samples holds a well-formed input for each command.
func (p *populated) samples() map[abi.Command]any {
	start, second := uint64(p.memory), abi.HandleRequest{Handle: spare}
	toInit := abi.ModifyQP{QPHandle: spareQP, QPState: 1, AttrMask: 0x39, PortNum: 1}
	return map[abi.Command]any{
		abi.CmdQueryDevice: uint64(0), abi.CmdQueryPort: abi.QueryPort{PortNum: 1},
		abi.CmdAllocPD: uint64(0), abi.CmdDeallocPD: uint32(spare),
		abi.CmdRegMR:   abi.RegMR{Start: start, HCAVA: start, Length: 100, AccessFlags: 1},
		abi.CmdReregMR: abi.ReregMR{MRHandle: spare, Flags: 7, Start: start, HCAVA: start, Length: 100, PDHandle: spare},
		abi.CmdDeregMR: uint32(spare), abi.CmdAllocMW: abi.AllocMW{MWType: 1}, abi.CmdDeallocMW: uint32(0),
		abi.CmdCreateAH: abi.CreateAH{Attr: p.ownAddress()}, abi.CmdDestroyAH: uint32(0),
		abi.CmdCreateCompChannel: uint64(0), abi.CmdCreateCQ: abi.CreateCQ{CQE: 7, CompChannel: -1},
		abi.CmdResizeCQ: abi.ResizeCQ{CQE: 100}, abi.CmdReqNotifyCQ: abi.ReqNotifyCQ{}, abi.CmdDestroyCQ: second,
		abi.CmdCreateQP: abi.CreateQP{QPInit: objects{}.qpInit(abi.QPTypeUC)}, abi.CmdQueryQP: abi.QueryQP{}, abi.CmdModifyQP: toInit,
		abi.CmdDestroyQP: abi.HandleRequest{}, abi.CmdPostSend: abi.PostSend{},
		abi.CmdAttachMcast: groupOf(2), abi.CmdDetachMcast: groupOf(1),
		abi.CmdOpenXRCD: abi.OpenXRCD{FD: ^uint32(0), OFlags: unix.O_CREAT}, abi.CmdCloseXRCD: uint32(0),
		abi.CmdCreateSRQ: abi.CreateSRQ{MaxWR: 7, MaxSGE: 1}, abi.CmdCreateXSRQ: abi.CreateXSRQ{SRQType: abi.SRQTypeXRC, MaxWR: 7, MaxSGE: 1},
		abi.CmdModifySRQ: abi.ModifySRQ{AttrMask: 3, MaxWR: 30, SRQLimit: 2}, abi.CmdQuerySRQ: abi.HandleRequest{}, abi.CmdDestroySRQ: abi.HandleRequest{},

		abi.CmdExtended | abi.CmdQueryDevice: abi.ExQueryDevice{},
		abi.CmdExtended | abi.CmdCreateCQ:    abi.ExCreateCQ{CQE: 7, CompChannel: -1},
		abi.CmdExtended | abi.CmdCreateQP:    abi.ExCreateQP{QPInit: objects{}.qpInit(abi.QPTypeUD)},
		abi.CmdExtended | abi.CmdModifyQP:    abi.ExModifyQP{Base: toInit},
	}
}

// Seeds that had come to be refused would leave the fuzzer at the first check.
func TestEachSampleSucceedsOnSomeDevice(t *testing.T) {
	for id := range populate(t, 0).samples() {
		var err error
		for device := range uint8(len(fuzzedShapes)) {
			p := populate(t, device)
			if err = p.perform(commandStep(id, false, p.buffers(id, spareRing), p.samples()[id])); err == nil {
				break
			}
		}
		if err != nil {
			t.Errorf("%s: %v", commands[id].name, err)
		}
	}
}
