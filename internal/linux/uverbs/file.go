// Package uverbs is /dev/infiniband/uverbsN. It decodes
// commands, which come by write or by ioctl, for package adapter, which checks them.
// Whatever differs between providers is left to the device's provider.Driver.
package uverbs

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/arena"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/why"
)

// ABIVersion is that of the commands that all providers share.
const ABIVersion = 6

// Device is an adapter, with what Linux knows about it besides.
type Device struct {
	Adapter *adapter.Adapter
	Driver  *provider.Driver
	Number  linux.DeviceNumber
	// Interfaces holds the index of each port's network interface, port 1 first.
	Interfaces []int
}

// file is one open of a device.
type file struct {
	linux.Base
	provider.File
	device    Device
	driver    provider.Context // nil until GET_CONTEXT
	openError error            // why GET_CONTEXT has been refused

	// asyncFiles all get the ports' events. The first also gets those of objects that name none.
	asyncFiles []*eventFile
	channels   []*eventFile

	cqEvents   map[*adapter.CQ]*cqEvents
	targetRefs map[uint32]*adapter.XRCTargetRef // by the handles of XRC receiving queue pairs
}

// Open opens the device.
func (d Device) Open() linux.File {
	f := &file{device: d, cqEvents: map[*adapter.CQ]*cqEvents{}}
	f.Adapter, f.Warn = d.Adapter, f.warn
	f.Device = d.Number
	f.GuardsWrites = "uverbs" // see ib_uverbs_write
	f.PDs.Kind, f.MRs.Kind, f.MWs.Kind, f.AHs.Kind, f.SRQs.Kind, f.QPs.Kind, f.CQs.Kind = "PD", "MR", "MW", "AH", "SRQ", "QP", "CQ"
	f.XRCDs.Kind = "XRC domain"
	f.Doorbell = linux.NewDoorbell(&f.Base, f.ring)
	return f
}

func (f *file) ring(handle uint32) {
	qp := f.QPs.Lookup(handle)
	if qp != nil {
		qp.Doorbell()
	}
}

func (f *file) Close() {
	if f.Context != nil {
		f.Context.Close()
		f.closeXRCDs()
		f.driver.Close()
		f.Arena.Close()
	}
}

func (f *file) Mmap(_ linux.Caller, offset, length uint64) (linux.Mapping, error) {
	if err := f.needContext("mmap"); err != nil {
		return linux.Mapping{}, err
	}
	return f.driver.Mmap(offset, length)
}

func (f *file) needContext(verb string) error {
	if f.Context == nil {
		return why.Errorf(unix.EINVAL, "%s: the device is open, but GET_CONTEXT has not been called", verb)
	}
	return f.Context.Gone()
}

func (f *file) openContext(r *request) (err error) {
	if f.Context != nil {
		return why.Errorf(unix.EINVAL, "GET_CONTEXT: this open of the device already has a context")
	}
	// The mlx5 provider asks again after any error, so a rule that fails ibv_open_device must fail all its tries.
	if f.openError == nil {
		f.openError = f.Adapter.CheckOpen(r.Program())
	}
	if f.openError != nil {
		return f.openError
	}
	if f.Arena, err = arena.New(); err != nil {
		return why.Errorf(unix.ENOMEM, "GET_CONTEXT: %v", err)
	}
	f.Arena.PID = r.Program().PID
	if f.driver, err = f.device.Driver.Open(&f.File, &r.UData); err != nil {
		f.Arena.Close()
		return err
	}
	f.Context = f.Adapter.Open(adapter.Client{
		Program:    r.Program(),
		OnEvent:    f.onEvent,
		OnRemoval:  f.onRemoval,
		OnBacklog:  f.Doorbell.SetBacklog,
		Privileged: r.Credentials().Uid == 0,

		FreesSlotsEarly: f.device.Driver.FreesSlotsEarly,
	})
	f.Doorbell.FinishPosted = func() {
		f.driver.PollDoorbells()
		f.Context.CatchUp()
	}
	return nil
}

func (f *file) warn(text string) {
	f.Adapter.Node.Fabric.Why.Record(f.Context.Program, why.Warning, 0, text)
}

func (f *file) getContext(r *request, _ linux.Address) error {
	if err := f.openContext(r); err != nil {
		return err
	}
	respond(r, abi.GetContextResp{NumCompVectors: uint32(f.Adapter.Model.NumCompVectors)})
	return f.installAsyncFile(r, r.response.Address, abi.Size[uint32]())
}

func (f *file) getContextMethod(r *request) error {
	if err := f.openContext(r); err != nil {
		return err
	}
	return f.queryContextMethod(r)
}

func (f *file) queryContextMethod(r *request) error {
	ioctl.SetOutput(r.Attrs, abi.AttrContextNumCompVectors, uint32(f.Adapter.Model.NumCompVectors))
	ioctl.SetOutput(r.Attrs, abi.AttrContextCoreSupport, uint64(abi.CoreSupportOptionalMRAccess))
	return nil
}
