package ucma

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/why"
)

const headerSize = 8

// call is a command in progress.
type call struct {
	linux.Caller
	outLen   int // the size of the program's buffer for the response
	response []byte
}

// respond stores as much of a response as the program has room for.
func respond[T any](c *call, to uint64, response *T) {
	c.response = append(c.response[:0], abi.Bytes(response)...) // with a copy, the original can stay on the stack
	c.CopyOut(linux.Address(to), c.response[:min(len(c.response), c.outLen)])
}

type command struct {
	name          string
	minIn, minOut int
	drains        bool // it is allowed however many events are unread
	run           func(*file, *call, []byte) error
}

// onFile describes a command that needs minOut bytes of room for its response.
func onFile[T any](name string, minOut int, run func(*file, *call, *T) error) command {
	return command{name: name, minIn: abi.Size[T](), minOut: minOut, run: func(f *file, c *call, in []byte) error {
		req := abi.Decode[T](in)
		return run(f, c, &req)
	}}
}

// onID describes a command about one id, whose handle its request holds.
func onID[T any](name string, minOut int, handle func(*T) uint32, run func(*context, *call, *T) error) command {
	return onFile(name, minOut, func(f *file, c *call, req *T) error {
		ctx, err := f.getContext(handle(req))
		if err != nil {
			return err
		}
		return run(ctx, c, req)
	})
}

func (c command) draining() command {
	c.drains = true
	return c
}

// withOptionalECE lets a request lack the vendor options at its end, as older libraries' do.
func (c command) withOptionalECE() command {
	c.minIn -= abi.Size[abi.UCMAECE]()
	return c
}

// The room that responses need. Older libraries lack the fields after these sizes.
var (
	handleSize        = abi.Size[abi.UCMACreateIDResp]()
	minEventSize      = abi.Size[abi.UCMAEventResp]() - 12
	minQueryAddrSize  = abi.Size[abi.UCMAQueryAddrResp]() - 8
	minQueryRouteSize = abi.Size[abi.UCMAQueryRouteResp]() - 8
	listHeaderSize    = abi.Size[abi.UCMAQueryPathResp]()
)

// commands is the counterpart of ucma_cmd_table.
var commands = [...]command{
	abi.UCMACmdCreateID:   onFile("create_id", handleSize, (*file).createID),
	abi.UCMACmdDestroyID:  onFile("destroy_id", handleSize, (*file).destroyID).draining(),
	abi.UCMACmdMigrateID:  onFile("migrate_id", handleSize, (*file).migrateID),
	abi.UCMACmdGetEvent:   onFile("get_cm_event", minEventSize, (*file).getEvent).draining(),
	abi.UCMACmdLeaveMcast: onFile("leave_multicast", handleSize, (*file).leave).draining(),

	abi.UCMACmdBindIP:           onID("bind_addr", 0, func(r *abi.UCMABindIP) uint32 { return r.ID }, (*context).bindIP),
	abi.UCMACmdBind:             onID("bind_addr", 0, func(r *abi.UCMABind) uint32 { return r.ID }, (*context).bind),
	abi.UCMACmdResolveIP:        onID("resolve_addr", 0, func(r *abi.UCMAResolveIP) uint32 { return r.ID }, (*context).resolveIP),
	abi.UCMACmdResolveAddr:      onID("resolve_addr", 0, func(r *abi.UCMAResolveAddr) uint32 { return r.ID }, (*context).resolveAddr),
	abi.UCMACmdResolveRoute:     onID("resolve_route", 0, func(r *abi.UCMAResolveRoute) uint32 { return r.ID }, (*context).resolveRoute),
	abi.UCMACmdResolveIBService: onID("resolve_addrinfo", 0, func(r *abi.UCMAResolveIBService) uint32 { return r.ID }, (*context).resolveService),
	abi.UCMACmdQueryRoute:       onID("query_route", minQueryRouteSize, func(r *abi.UCMAQuery) uint32 { return r.ID }, (*context).queryRoute).draining(),
	abi.UCMACmdQuery:            onID("query", listHeaderSize, func(r *abi.UCMAQuery) uint32 { return r.ID }, (*context).query).draining(),
	abi.UCMACmdSetOption:        onID("set_option", 0, func(r *abi.UCMASetOption) uint32 { return r.ID }, (*context).setOption),
	abi.UCMACmdListen:           onID("listen", 0, func(r *abi.UCMAListen) uint32 { return r.ID }, (*context).listen),
	abi.UCMACmdConnect:          onID("connect", 0, func(r *abi.UCMAConnect) uint32 { return r.ID }, (*context).connect).withOptionalECE(),
	abi.UCMACmdAccept:           onID("accept", 0, func(r *abi.UCMAAccept) uint32 { return r.ID }, (*context).accept).withOptionalECE(),
	abi.UCMACmdReject:           onID("reject", 0, func(r *abi.UCMAReject) uint32 { return r.ID }, (*context).reject),
	abi.UCMACmdDisconnect:       onID("disconnect", 0, func(r *abi.UCMADisconnect) uint32 { return r.ID }, (*context).disconnect),
	abi.UCMACmdNotify:           onID("notify", 0, func(r *abi.UCMANotify) uint32 { return r.ID }, (*context).notify),
	abi.UCMACmdInitQPAttr:       onID("init_qp_attr", abi.Size[abi.QPAttr](), func(r *abi.UCMAInitQPAttr) uint32 { return r.ID }, (*context).initQPAttr),
	abi.UCMACmdJoinIPMcast:      onID("join_multicast", handleSize, func(r *abi.UCMAJoinIPMcast) uint32 { return r.ID }, (*context).joinIP),
	abi.UCMACmdJoinMcast:        onID("join_multicast", handleSize, func(r *abi.UCMAJoinMcast) uint32 { return r.ID }, (*context).join),
	abi.UCMACmdWriteCMEvent:     onID("write_cm_event", 0, func(r *abi.UCMAWriteCMEvent) uint32 { return r.ID }, (*context).writeEvent),
}

// Write runs one command, after the checks of ucma_write.
func (f *file) Write(caller linux.Caller, data []byte) (int, error) {
	h := abi.Decode[abi.UCMAHeader](data)
	switch {
	case len(data) < headerSize+int(h.In):
		return 0, why.Errorf(unix.EINVAL, "a write of %d bytes to rdma_cm is shorter than its header says", len(data))
	case h.Cmd >= abi.UCMACommand(len(commands)):
		return 0, why.Errorf(unix.EINVAL, "rdma_cm has no command %d", h.Cmd)
	case commands[h.Cmd].run == nil:
		return 0, why.Errorf(unix.ENOSYS, "rdma_cm command %d is one that Linux lacks too", h.Cmd)
	}
	cmd := &commands[h.Cmd]
	c := &f.device.call
	c.Caller, c.outLen = caller, int(h.Out)
	err := f.run(cmd, c, data[headerSize:][:h.In])
	if refusal, ok := errors.AsType[*why.Error](err); ok {
		return 0, why.Errorf(refusal.Errno, "rdma_%s: %s", cmd.name, refusal.Cause)
	}
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func (f *file) run(cmd *command, c *call, in []byte) error {
	switch {
	case c.outLen < cmd.minOut:
		return errShortResponse(c, cmd.minOut)
	case len(in) < cmd.minIn:
		return why.Errorf(unix.EINVAL, "the request has %d bytes, and needs %d", len(in), cmd.minIn)
	case f.events.Len() >= maxPerFile && !cmd.drains:
		return why.Errorf(unix.ENOMEM, "the event channel has %d events that the program has not read", f.events.Len())
	}
	return cmd.run(f, c, in)
}

func errShortResponse(c *call, needed int) error {
	return why.Errorf(unix.ENOSPC, "the response has room for %d bytes, and needs %d", c.outLen, needed)
}
