// Package ucma is /dev/infiniband/rdma_cm, the device behind librdmacm. It
// decodes commands for package rdmacm, and queues its events until they are read.
//
// A name such as ucma_write is a function of Linux 6.12's drivers/infiniband/core/ucma.c.
package ucma

import (
	"container/list"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
)

// ABIVersion is what sysfs and netlink report for the device.
const ABIVersion = 4

// maxPerFile bounds the ids and the unread events of one file. Linux has no such limit; here they take the
// daemon's memory, which all programs share.
const maxPerFile = 1 << 18

// Device is the rdma_cm device of every host in a fabric. Handles are unique
// across its files, since an id keeps its handle when it moves to another.
type Device struct {
	number     linux.DeviceNumber
	lastHandle uint32
	contexts   map[uint32]*context
	groups     map[uint32]*group
	call       call // there is one at a time
}

// NewDevice returns a device that fstat reports under the given number.
func NewDevice(number linux.DeviceNumber) *Device {
	return &Device{number: number, contexts: map[uint32]*context{}, groups: map[uint32]*group{}}
}

// Open opens the device on the caller's host. The file is an event channel.
func (d *Device) Open(c linux.Caller) (linux.File, error) {
	f := &file{device: d, host: c.Host(), contexts: map[*context]struct{}{}, overflowing: map[*context]struct{}{}}
	f.Device = d.number
	f.NeverWritable = true     // see ucma_poll
	f.GuardsWrites = "rdma_cm" // see ucma_write
	return f, nil
}

func (d *Device) newHandle() uint32 {
	for {
		// librdmacm takes all ones for no handle.
		d.lastHandle = (d.lastHandle + 1) % (1 << 31)
		if d.contexts[d.lastHandle] == nil && d.groups[d.lastHandle] == nil {
			return d.lastHandle
		}
	}
}

type file struct {
	linux.Base
	device   *Device
	host     *cluster.Host
	contexts map[*context]struct{}
	events   list.List // of *event, oldest first
	// overflowing has the listeners that have lately found their backlog full.
	overflowing map[*context]struct{}
}

// context is an rdma_cm id as a program knows it, like struct ucma_context.
type context struct {
	file   *file
	id     *rdmacm.ID
	handle uint32
	uid    uint64 // the program's name for it; zero until a new connection is accepted

	unread         list.List // of *event: the file's that are this context's
	eventsReported uint32
	backlog        int // how many more requests may wait unread
	groups         map[*rdmacm.Group]*group
}

func (f *file) Close() {
	for ctx := range f.contexts {
		ctx.destroy()
	}
}

func (f *file) add(ctx *context) {
	ctx.file, ctx.handle = f, f.device.newHandle()
	f.contexts[ctx] = struct{}{}
	f.device.contexts[ctx.handle] = ctx
}

// destroy destroys the id and its unread events, and the new ids of its unread connection requests
// (ucma_cleanup_ctx_events).
func (ctx *context) destroy() {
	ctx.id.Close()
	for ctx.unread.Len() > 0 {
		e := ctx.unread.Front().Value.(*event)
		e.remove()
		if e.connReqCtx != nil && e.connReqCtx.isLive() { // the program never learnt of it
			e.connReqCtx.destroy()
		}
	}
	d := ctx.file.device
	for _, g := range ctx.groups {
		delete(d.groups, g.handle)
	}
	delete(d.contexts, ctx.handle)
	delete(ctx.file.contexts, ctx)
}

// isLive is false once the context is destroyed. The context of an unread request can be destroyed before its
// event, if the listener has migrated to another file and the old one is closed.
func (ctx *context) isLive() bool { return ctx.file.device.contexts[ctx.handle] == ctx }

// findContext returns the context behind a handle, even if its adapter was removed (_ucma_find_context).
func (f *file) findContext(handle uint32) (*context, error) {
	ctx := f.device.contexts[handle]
	switch {
	case ctx == nil:
		return nil, why.Errorf(unix.ENOENT, "there is no rdma_cm id %d", handle)
	case ctx.file != f:
		return nil, why.Errorf(unix.EINVAL, "rdma_cm id %d belongs to another event channel", handle)
	}
	return ctx, nil
}

// getContext returns the context behind a handle, or ENXIO if its adapter was removed (ucma_get_ctx).
func (f *file) getContext(handle uint32) (*context, error) {
	ctx, err := f.findContext(handle)
	if err == nil && ctx.id.State() == rdmacm.StateDeviceRemoval {
		return nil, why.Errorf(unix.ENXIO, "the adapter of rdma_cm id %d was removed", handle)
	}
	return ctx, err
}

// createID follows ucma_create_id.
func (f *file) createID(c *call, req *abi.UCMACreateID) error {
	if len(f.contexts) >= maxPerFile {
		return why.Errorf(unix.ENOMEM, "an event channel holds at most %d ids", maxPerFile)
	}
	if err := quota.CheckHeap(); err != nil {
		return err
	}
	ctx := &context{uid: req.UID}
	id, err := f.host.RDMACM().NewID(rdmacm.PortSpace(req.PS), cm.QPType(req.QPType), c.Program(), ctx.handleEvent)
	if err != nil {
		return err
	}
	ctx.id = id
	f.add(ctx)
	respond(c, req.Response, &abi.UCMACreateIDResp{ID: ctx.handle})
	return nil
}

// destroyID follows ucma_destroy_id. The count of reported events lets librdmacm wait until all are
// acknowledged.
func (f *file) destroyID(c *call, req *abi.UCMADestroyID) error {
	ctx, err := f.findContext(req.ID)
	if err != nil {
		return err
	}
	ctx.destroy()
	respond(c, req.Response, &abi.UCMADestroyIDResp{EventsReported: ctx.eventsReported})
	return nil
}

// migrateID moves an id here from the file that the request names, with its unread events. As in Linux's
// ucma_migrate_id, the new ids that those announce stay behind, where librdmacm cannot find them.
func (f *file) migrateID(c *call, req *abi.UCMAMigrateID) error {
	other, err := c.File(int(req.FD))
	if errors.Is(err, unix.EBADF) {
		return why.Errorf(unix.ENOENT, "descriptor %d is not an open event channel", req.FD)
	} else if err != nil {
		return err
	}
	from, ok := other.(*file)
	if !ok {
		return why.Errorf(unix.EINVAL, "descriptor %d is not an event channel", req.FD)
	}
	ctx, err := from.getContext(req.ID)
	if err != nil {
		return err
	}
	stranded := 0
	for range ctx.unread.Len() {
		e := ctx.unread.Front().Value.(*event)
		e.remove()
		e.queue(f)
		if e.connReqCtx != nil {
			stranded++
		}
	}
	if stranded > 0 && from != f {
		f.host.RDMACM().Fabric.Why.Record(ctx.id.Owner(), why.Warning, 0, fmt.Sprintf(
			"the listener on %v moved to another event channel with unread connection requests (%d), which Linux loses: "+
				"call rdma_migrate_id before rdma_listen", ctx.id.Source(), stranded))
	}
	delete(from.contexts, ctx)
	f.contexts[ctx] = struct{}{}
	ctx.file = f
	respond(c, req.Response, &abi.UCMADestroyIDResp{EventsReported: ctx.eventsReported})
	return nil
}
