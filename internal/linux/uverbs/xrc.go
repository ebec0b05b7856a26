package uverbs

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

func (f *file) openXRCD(r *request, in abi.OpenXRCD) error {
	var id adapter.FileID
	fd := int32(in.FD)
	if fd != -1 && f.Adapter.Model.MaxXRCD > 0 {
		var st unix.Stat_t
		if err := unix.Stat(fmt.Sprintf("/proc/%d/fd/%d", r.Credentials().Pid, fd), &st); err != nil {
			return why.Errorf(unix.EBADF, "open XRC domain: the daemon cannot see the file behind descriptor %d: %v", fd, err)
		}
		id = adapter.FileID{Device: st.Dev, Inode: st.Ino}
	}
	x, err := f.Context.OpenXRCD(id, int(in.OFlags))
	if err == nil {
		respond(r, f.XRCDs.Add(x))
	}
	return err
}

func (f *file) closeXRCD(handle uint32) error {
	_, err := f.XRCDs.Destroy(handle, (*adapter.XRCD).Close)
	return err
}

// closeXRCDs comes after the context's close, when nothing uses them.
func (f *file) closeXRCDs() {
	for _, x := range f.XRCDs.All() {
		_ = x.Close()
	}
}

// newXRCTarget creates an XRC receiving queue pair, whose domain comes in place of a PD.
func (f *file) newXRCTarget(r *request, in *abi.ExCreateQP, asyncFD int) (abi.CreateQPResp, error) {
	return f.addTargetRef(r, provider.VerbCreateQP, in.PDHandle, asyncFD, in.UserHandle, (*adapter.XRCD).CreateTarget)
}

func (f *file) openQP(r *request, in abi.OpenQP) error {
	const verb = "open QP"
	if in.QPType != abi.QPTypeXRCReceive {
		return why.Errorf(unix.EINVAL, "%s: the type is %d, and only XRC_RECV can be opened", verb, in.QPType)
	}
	resp, err := f.addTargetRef(r, verb, in.PDHandle, -1, in.UserHandle, func(x *adapter.XRCD) (*adapter.XRCTargetRef, error) {
		return x.OpenTarget(wire.QPN(in.QPN))
	})
	if err == nil {
		f.targetRefs[resp.QPHandle].Owner.(*asyncSource).file = nil // ib_uverbs_open_qp gives it no file for events
		respond(r, resp)
	}
	return err
}

// addTargetRef gives a handle to a new reference to an XRC receiving queue pair, which acquire creates or opens.
func (f *file) addTargetRef(r *request, verb string, xrcd uint32, asyncFD int, userHandle uint64,
	acquire func(*adapter.XRCD) (*adapter.XRCTargetRef, error)) (resp abi.CreateQPResp, err error) {
	x, err := f.XRCDs.Get(verb, xrcd)
	if err != nil {
		return resp, err
	}
	source, err := f.newAsyncSource(r, verb, asyncFD, userHandle)
	if err != nil {
		return resp, err
	}
	ref, err := acquire(x)
	if err != nil {
		return resp, err
	}
	if f.targetRefs == nil {
		f.targetRefs = map[uint32]*adapter.XRCTargetRef{}
	}
	handle := f.QPs.Add(ref.QP)
	f.targetRefs[handle], ref.Owner = ref, source
	return abi.CreateQPResp{QPHandle: handle, QPN: uint32(ref.QP.Num)}, nil
}

func (f *file) releaseTargetRef(handle uint32, ref *adapter.XRCTargetRef) (eventsRead uint32, err error) {
	if _, err := f.QPs.Destroy(handle, func(*adapter.QP) error { return ref.Release() }); err != nil {
		return 0, err
	}
	delete(f.targetRefs, handle)
	return withdrawAsyncEvents(ref.Owner), nil
}
