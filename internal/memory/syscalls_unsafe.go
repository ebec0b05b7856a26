package memory

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxVectors is Linux's IOV_MAX.
const maxVectors = 1024

// vectors are the arguments of process_vm_readv and process_vm_writev, kept between calls.
type vectors struct {
	local  []unix.Iovec
	remote []unix.RemoteIovec
}

func (v *vectors) call(trap uintptr, pid int, pieces []Piece) (moved int, errno unix.Errno) {
	local, remote := v.local[:0], v.remote[:0]
	for _, p := range pieces {
		if len(p.Data) == 0 {
			continue
		}
		remote = append(remote, unix.RemoteIovec{Base: uintptr(p.Addr), Len: len(p.Data)})
		if n := len(local) - 1; n >= 0 && uintptr(unsafe.Pointer(local[n].Base))+uintptr(local[n].Len) == uintptr(unsafe.Pointer(&p.Data[0])) {
			local[n].Len += uint64(len(p.Data))
		} else {
			local = append(local, unix.Iovec{Base: &p.Data[0], Len: uint64(len(p.Data))})
		}
	}
	v.local, v.remote = local, remote
	if len(local) == 0 {
		return 0, 0
	}
	// A raw call: the copy is short, and Go's scheduler would hand the thread's work to another meanwhile.
	n, _, errno := unix.RawSyscall6(trap, uintptr(pid), uintptr(unsafe.Pointer(&local[0])), uintptr(len(local)),
		uintptr(unsafe.Pointer(&remote[0])), uintptr(len(remote)), 0)
	return max(int(n), 0), errno
}

// procmapQuery is struct procmap_query of linux/fs.h.
type procmapQuery struct {
	size, flags, addr     uint64
	start, end, areaFlags uint64
	pageSize              uint64
	offset, inode         uint64
	major, minor          uint32
	nameSize, buildIDSize uint32
	nameAddr, buildIDAddr uint64
}

const (
	ioctlProcmapQuery = 3<<30 | unsafe.Sizeof(procmapQuery{})<<16 | 'f'<<8 | 17

	areaReadable = 1
	areaWritable = 2
	areaShared   = 8
)

// queryArea asks Linux 6.11 or later for the mapping at addr. The name goes into a buffer on the heap.
func queryArea(maps int, addr uint64, name []byte) (area, unix.Errno) {
	q := procmapQuery{addr: addr}
	q.size = uint64(unsafe.Sizeof(q))
	if len(name) > 0 {
		q.nameAddr, q.nameSize = uint64(uintptr(unsafe.Pointer(&name[0]))), uint32(len(name))
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(maps), ioctlProcmapQuery, uintptr(unsafe.Pointer(&q)))
	runtime.KeepAlive(name)
	return area{
		start: q.start, end: q.end, offset: q.offset, file: fileID{unix.Mkdev(q.major, q.minor), q.inode},
		readable: q.areaFlags&areaReadable != 0, writable: q.areaFlags&areaWritable != 0, shared: q.areaFlags&areaShared != 0,
		path: unix.ByteSliceToString(name),
	}, errno
}
