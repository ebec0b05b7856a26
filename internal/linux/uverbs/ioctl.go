package uverbs

import (
	"math"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/why"
)

const maxIoctlLength = 4096

// method is an entry of the table of ioctl methods.
type method struct {
	name  string
	run   func(*file, *invocation) error
	attrs map[abi.AttrID]attrRule
}

type attrKind int

const (
	attrObject attrKind = iota // a handle or a descriptor
	attrIn
	attrOut
)

// attrRule says what a method accepts as one attribute.
type attrRule struct {
	kind     attrKind
	min, max int
	optional bool
}

var (
	object    = attrRule{kind: attrObject}
	anyInput  = attrRule{kind: attrIn, max: math.MaxUint16}
	anyOutput = attrRule{kind: attrOut, max: math.MaxUint16}
	// Flags and constants are 32 or 64 bits wide, as the library's age has it.
	number = attrRule{kind: attrIn, min: 4, max: 8}
)

func inputOf[T any]() attrRule { return attrRule{kind: attrIn, min: abi.Size[T](), max: abi.Size[T]()} }
func outputOf[T any]() attrRule {
	return attrRule{kind: attrOut, min: abi.Size[T](), max: abi.Size[T]()}
}

func (r attrRule) orLonger() attrRule {
	r.max = math.MaxUint16
	return r
}

func optional(r attrRule) attrRule {
	r.optional = true
	return r
}

// invocation is an ioctl whose attributes have passed their rules.
type invocation struct {
	request
	start   linux.Address // of the attributes
	attrs   []abi.Attr
	inputs  [][]byte // beside attrs
	changed bool     // attrs must be copied back
	header  abi.IoctlHdr
	raw     []byte // the attributes as the program has them
}

// invocations keeps their buffers from call to call.
var invocations = sync.Pool{New: func() any { return new(invocation) }}

func (call *invocation) recycle() {
	clear(call.inputs)
	*call = invocation{attrs: call.attrs[:0], inputs: call.inputs[:0], raw: call.raw[:0]}
	invocations.Put(call)
}

// Ioctl runs one method. It checks the attributes as Linux's ib_uverbs_ioctl does.
func (f *file) Ioctl(caller linux.Caller, code uint32, arg linux.Address) (int, error) {
	if code != abi.VerbsIoctl {
		return 0, unix.ENOTTY
	}
	call := invocations.Get().(*invocation)
	defer call.recycle()
	header := &call.header
	if err := readHeader(header, caller, arg, f.device.Driver().ID); err != nil {
		return 0, err
	}
	m, ok := methods[header.Method]
	if !ok {
		// The library falls back on a write command if there is one.
		return 0, why.Errorf(unix.EPROTONOSUPPORT, "method %d of uverbs object %d is not supported", header.Method.ID, header.Method.Object)
	}
	call.Caller, call.start = caller, arg+linux.Address(abi.Size[abi.IoctlHdr]())
	if err := call.read(m, int(header.NumAttrs)); err != nil {
		return 0, err
	}
	if header.Method != abi.MethodGetContext && header.Method != abi.MethodInvokeWrite {
		if err := f.needContext(m.name); err != nil {
			return 0, err
		}
	}
	if err := m.run(f, call); err != nil {
		return 0, err
	}
	call.finish()
	return 0, nil
}

func readHeader(h *abi.IoctlHdr, caller linux.Caller, at linux.Address, driverID uint32) error {
	if err := caller.CopyIn(abi.Bytes(h), at); err != nil {
		return err
	}
	switch want := abi.Size[abi.IoctlHdr]() + int(h.NumAttrs)*abi.Size[abi.Attr](); {
	case int(h.Length) != want || want > maxIoctlLength:
		return why.Errorf(unix.EINVAL, "a uverbs ioctl says that it has %d bytes; its %d attributes make %d, and the limit is %d",
			h.Length, h.NumAttrs, want, maxIoctlLength)
	case h.Reserved1 != 0 || h.Reserved2 != 0:
		return why.Errorf(unix.EPROTONOSUPPORT, "a uverbs ioctl sets reserved fields of its header")
	case h.DriverID != driverID:
		return why.Errorf(unix.EINVAL, "a uverbs ioctl is for driver %d, and this is driver %d", h.DriverID, driverID)
	}
	return nil
}

func (call *invocation) read(m method, count int) error {
	call.raw = append(call.raw, make([]byte, count*abi.Size[abi.Attr]())...)
	if err := call.CopyIn(call.raw, call.start); err != nil {
		return err
	}
	call.inputs = append(call.inputs, make([][]byte, count)...)
	for bytes := range slices.Chunk(call.raw, abi.Size[abi.Attr]()) {
		if err := call.add(m, abi.Decode[abi.Attr](bytes)); err != nil {
			return err
		}
	}
	for id, rule := range m.attrs {
		if !rule.optional && !call.has(id) {
			return why.Errorf(unix.EINVAL, "%s: attribute %d is missing", m.name, id)
		}
	}
	call.driverIn, call.driverOut = call.input(abi.AttrDriverIn), call.output(abi.AttrDriverOut)
	return nil
}

func (m method) rule(id abi.AttrID) (attrRule, bool) {
	switch id {
	case abi.AttrDriverIn:
		return anyInput, true
	case abi.AttrDriverOut:
		return anyOutput, true
	}
	rule, ok := m.attrs[id]
	return rule, ok
}

func (call *invocation) add(m method, attr abi.Attr) error {
	rule, known := m.rule(attr.AttrID)
	switch length := int(attr.Len); {
	case !known && attr.Flags&abi.AttrMandatory != 0:
		return why.Errorf(unix.EPROTONOSUPPORT, "%s: attribute %d is not supported", m.name, attr.AttrID)
	case !known:
	case call.has(attr.AttrID):
		return why.Errorf(unix.EINVAL, "%s: attribute %d is given twice", m.name, attr.AttrID)
	case length < rule.min || length > rule.max:
		return why.Errorf(unix.EINVAL, "%s: attribute %d has %d bytes, not %d to %d", m.name, attr.AttrID, length, rule.min, rule.max)
	case attr.AttrData != 0:
		return why.Errorf(unix.EINVAL, "%s: attribute %d sets its reserved field", m.name, attr.AttrID)
	case rule.kind == attrIn:
		input := make([]byte, length)
		if length <= abi.Size[uint64]() {
			copy(input, abi.Bytes(&attr.Data))
		} else if err := call.CopyIn(input, linux.Address(attr.Data)); err != nil {
			return err
		}
		call.inputs[len(call.attrs)] = input
	}
	call.attrs = append(call.attrs, attr)
	return nil
}

func (call *invocation) find(id abi.AttrID) int {
	return slices.IndexFunc(call.attrs, func(a abi.Attr) bool { return a.AttrID == id })
}

func (call *invocation) has(id abi.AttrID) bool { return call.find(id) >= 0 }

// attr, and the accessors built on it, give zero for an attribute that is absent.
func (call *invocation) attr(id abi.AttrID) abi.Attr {
	if i := call.find(id); i >= 0 {
		return call.attrs[i]
	}
	return abi.Attr{}
}

func (call *invocation) input(id abi.AttrID) []byte {
	if i := call.find(id); i >= 0 {
		return call.inputs[i]
	}
	return nil
}

func (call *invocation) number(id abi.AttrID) uint64 { return abi.Decode[uint64](call.input(id)) }

// number32 makes a value that is too wide the largest there is, which no check lets through.
func (call *invocation) number32(id abi.AttrID) uint32 {
	return uint32(min(call.number(id), math.MaxUint32))
}

// handle returns one that no object has for an attribute that is absent.
func (call *invocation) handle(id abi.AttrID) uint32 {
	if !call.has(id) {
		return math.MaxUint32
	}
	return uint32(min(call.attr(id).Data, math.MaxUint32))
}

// descriptor returns -1 for an attribute that is absent.
func (call *invocation) descriptor(id abi.AttrID) int {
	if !call.has(id) {
		return -1
	}
	return int(min(call.attr(id).Data, math.MaxInt32))
}

func (call *invocation) output(id abi.AttrID) output {
	attr := call.attr(id)
	return output{linux.Address(attr.Data), int(attr.Len)}
}

// dataAddress returns where the program keeps an attribute's Data, which is last in it.
func (call *invocation) dataAddress(id abi.AttrID) linux.Address {
	return call.start + linux.Address((call.find(id)+1)*abi.Size[abi.Attr]()-abi.Size[uint64]())
}

func (call *invocation) setHandle(handle uint32) {
	call.attrs[call.find(abi.AttrHandle)].Data, call.changed = uint64(handle), true
}

func (call *invocation) markValid(id abi.AttrID) {
	if i := call.find(id); i >= 0 {
		call.attrs[i].Flags |= abi.AttrValidOutput
		call.changed = true
	}
}

// answer stores an output, if the program asked for it.
func answer[T any](call *invocation, id abi.AttrID, value T) {
	call.store(call.output(id), abi.Bytes(&value))
	call.markValid(id)
}

func (call *invocation) finish() {
	call.markValid(abi.AttrDriverOut)
	if call.changed {
		raw := call.raw[:0]
		for i := range call.attrs {
			raw = append(raw, abi.Bytes(&call.attrs[i])...)
		}
		call.CopyOut(call.start, raw)
	}
}

// invokeWrite runs a write command that came wrapped in an ioctl.
func (f *file) invokeWrite(call *invocation) error {
	id := abi.Command(call.number32(abi.AttrInvokeWriteCmd))
	c, err := findCommand(id)
	if err != nil {
		return err
	}
	if id == abi.CmdQueryDevice && len(call.attrs) == 1 {
		return unix.ENOSPC // the answer that tells libibverbs that this method exists
	}
	in := call.input(abi.AttrInvokeCoreIn)
	call.out, call.extended = call.output(abi.AttrInvokeCoreOut), id&abi.CmdExtended != 0
	if err := c.checkSizes(len(in), call.out.length); err != nil {
		return err
	}
	call.markValid(abi.AttrInvokeCoreOut)
	return f.run(id, c, &call.request, in)
}
