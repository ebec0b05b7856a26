package uverbs

import (
	"slices"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
)

// asyncSource is where one object's asynchronous events go.
type asyncSource struct {
	eventSource
	userHandle uint64
}

func (f *file) installAsyncFile(c linux.Caller, at linux.Address, size int) error {
	e := newEventFile(true)
	f.asyncFiles = append(slices.DeleteFunc(f.asyncFiles, func(e *eventFile) bool { return e.closed }), e)
	return c.Install(e, at, size)
}

func (f *file) allocAsyncFileMethod(call *invocation) error {
	return f.installAsyncFile(call, call.dataAddress(abi.AttrHandle), abi.Size[int64]())
}

// newAsyncSource takes a descriptor, or -1 for the default. It asks the program
// what is behind it only if there is a choice, as after ibv_import_device.
func (f *file) newAsyncSource(c linux.Caller, verb string, fd int, userHandle uint64) (_ *asyncSource, err error) {
	source := &asyncSource{userHandle: userHandle}
	if len(f.asyncFiles) > 1 && fd >= 0 {
		source.file, err = eventFileAt(c, verb, fd, true)
	} else if len(f.asyncFiles) > 0 {
		source.file = f.asyncFiles[0]
	}
	return source, err
}

// retire withdraws a destroyed object's unread events, and returns how many were read.
func (f *file) retire(object any) uint32 {
	source := f.sources[object]
	delete(f.sources, object)
	return source.withdraw()
}

func (f *file) onEvent(e adapter.Event) {
	var source *asyncSource
	switch {
	case e.QP != nil:
		source = f.sources[e.QP]
	case e.CQ != nil:
		source = f.sources[e.CQ]
	case e.SRQ != nil:
		source = f.sources[e.SRQ]
	default:
		for _, file := range f.asyncFiles {
			file.push(asyncEvent(uint64(e.Port), uint32(e.Type)))
		}
		return
	}
	source.raise(asyncEvent(source.userHandle, uint32(e.Type)))
}
