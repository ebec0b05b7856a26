package uverbs

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/why"
)

const maxIoctlLength = 4096

// method is an entry of the table of ioctl methods.
type method struct {
	name  string
	run   func(*file, *request) error
	attrs ioctl.Specs
}

// udataAttrs carry the driver's private input and response in every method of uverbs,
// unless the driver has given their numbers to attributes of its own.
var udataAttrs = ioctl.Specs{
	abi.AttrDriverIn:  ioctl.Optional(ioctl.AnyInput),
	abi.AttrDriverOut: ioctl.Optional(ioctl.AnyOutput),
}

// ioctlCall is the state of one ioctl.
type ioctlCall struct {
	request
	header abi.IoctlHdr
	bundle ioctl.Bundle
}

// ioctlCalls keeps their buffers from call to call.
var ioctlCalls = sync.Pool{New: func() any { return new(ioctlCall) }}

func (call *ioctlCall) recycle() {
	call.request = request{}
	call.bundle.Reset()
	ioctlCalls.Put(call)
}

// Ioctl runs one method, of uverbs or of the driver. It checks the header as Linux's ib_uverbs_ioctl does.
func (f *file) Ioctl(caller linux.Caller, code uint32, arg linux.Address) (int, error) {
	if code != abi.VerbsIoctl {
		return 0, unix.ENOTTY
	}
	call := ioctlCalls.Get().(*ioctlCall)
	defer call.recycle()
	if err := readHeader(&call.header, caller, arg, f.device.Driver.ID); err != nil {
		return 0, err
	}
	call.Caller, call.Attrs = caller, &call.bundle
	id, attrs := call.header.Method, arg+linux.Address(abi.Size[abi.IoctlHdr]())
	driverMethod, isDriverMethod := f.device.Driver.Methods[id]
	if m, ok := methods[id]; ok {
		return 0, f.runMethod(m, driverMethod, call, attrs)
	}
	if isDriverMethod {
		return 0, f.runDriverMethod(driverMethod, call, attrs)
	}
	if slices.Contains(probedMethods, id) {
		return 0, unix.EPROTONOSUPPORT // bare, so that it is not recorded as a refusal
	}
	return 0, why.Errorf(unix.EPROTONOSUPPORT, "method %d of uverbs object %d is not supported", id.ID, id.Object)
}

// runMethod runs a method of uverbs, with whatever the driver has added to it.
func (f *file) runMethod(m method, extension provider.Method, call *ioctlCall, attrs linux.Address) error {
	if err := call.Attrs.Read(call.Caller, attrs, int(call.header.NumAttrs), m.name, extension.Attrs, m.attrs, udataAttrs); err != nil {
		return err
	}
	if _, ok := extension.Attrs[abi.AttrDriverIn]; !ok {
		call.In = call.Attrs.Input(abi.AttrDriverIn)
	}
	if _, ok := extension.Attrs[abi.AttrDriverOut]; !ok {
		call.Out = call.Attrs.Output(abi.AttrDriverOut)
		call.Attrs.MarkValid(abi.AttrDriverOut)
	}
	id := call.header.Method
	if id != abi.MethodGetContext && id != abi.MethodInvokeWrite {
		if err := f.needContext(m.name); err != nil {
			return err
		}
	}
	if err := m.run(f, &call.request); err != nil {
		return err
	}
	defer call.Attrs.WriteBack()
	if extension.Run == nil {
		return nil
	}
	return extension.Run(f.driver, &call.UData)
}

// runDriverMethod runs a method that only the driver has.
func (f *file) runDriverMethod(m provider.Method, call *ioctlCall, attrs linux.Address) error {
	if err := call.Attrs.Read(call.Caller, attrs, int(call.header.NumAttrs), m.Name, m.Attrs); err != nil {
		return err
	}
	if err := f.needContext(m.Name); err != nil {
		return err
	}
	defer call.Attrs.WriteBack()
	return m.Run(f.driver, &call.UData)
}

func readHeader(h *abi.IoctlHdr, caller linux.Caller, at linux.Address, driverID uint32) error {
	if err := caller.CopyIn(abi.Bytes(h), at); err != nil {
		return err
	}
	want := abi.Size[abi.IoctlHdr]() + int(h.NumAttrs)*abi.Size[abi.Attr]()
	switch {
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

// invokeWrite runs a write command that came wrapped in an ioctl.
func (f *file) invokeWrite(r *request) error {
	id := abi.Command(r.Attrs.Number32(abi.AttrInvokeWriteCmd))
	c, err := findCommand(id)
	if err != nil {
		return err
	}
	if id == abi.CmdQueryDevice && r.Attrs.Len() == 1 {
		return unix.ENOSPC // this errno tells libibverbs that the method exists
	}
	in := r.Attrs.Input(abi.AttrInvokeCoreIn)
	r.response, r.extended = r.Attrs.Output(abi.AttrInvokeCoreOut), id&abi.CmdExtended != 0
	if err := c.checkSizes(len(in), r.response.Length); err != nil {
		return err
	}
	r.Attrs.MarkValid(abi.AttrInvokeCoreOut)
	return f.run(id, c, r, in)
}
