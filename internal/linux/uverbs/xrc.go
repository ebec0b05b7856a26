package uverbs

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/why"
)

func (f *file) openXRCD(r *request, in abi.OpenXRCD) error {
	var id adapter.FileID
	if fd := int32(in.FD); fd != -1 && f.device.Adapter.Model.XRCDs > 0 {
		var st unix.Stat_t
		if err := unix.Stat(fmt.Sprintf("/proc/%d/fd/%d", r.Credentials().Pid, fd), &st); err != nil {
			return why.Errorf(unix.EBADF, "open XRC domain: the daemon cannot see the file behind descriptor %d: %v", fd, err)
		}
		id = adapter.FileID{Device: st.Dev, Inode: st.Ino}
	}
	x, err := f.context.OpenXRCD(id, int(in.OFlags))
	if err == nil {
		respond(r, f.xrcds.add(x))
	}
	return err
}

func (f *file) closeXRCD(handle uint32) error {
	_, err := f.xrcds.destroy(handle, (*adapter.XRCD).Close)
	return err
}

// closeXRCDs comes after the context's close, when nothing uses them.
func (f *file) closeXRCDs() {
	for _, x := range f.xrcds.objects {
		if x != nil {
			_ = x.Close()
		}
	}
}

// qpMaker finds the objects that a new queue pair names, and returns what makes it.
func (f *file) qpMaker(r *request, in *abi.ExCreateQP) (func() (*adapter.QP, error), error) {
	if in.QPType == abi.QPTypeXRCReceive { // its domain comes in place of a PD
		x, err := f.xrcds.get(createQPVerb, in.PDHandle)
		return x.CreateReceiver, err
	}
	init, err := f.qpInit(in)
	if err != nil {
		return nil, err
	}
	pd, err := f.pds.get(createQPVerb, in.PDHandle)
	if err != nil {
		return nil, err
	}
	create := pd.CreateQP
	if in.QPType == abi.QPTypeXRCSend {
		create = pd.CreateXRCSender
	}
	err = f.provider.beforeQP(r, &init)
	return func() (*adapter.QP, error) { return create(init) }, err
}
