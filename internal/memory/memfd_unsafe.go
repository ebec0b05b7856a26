package memory

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fixedSize keeps a program from making our accesses fault by truncating a file.
const fixedSize = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW

// NewFixedFile returns a memfd to share with a program, which can neither resize it nor seal others out.
func NewFixedFile(name string, size int64) (fd int, err error) {
	return newFile(name, size, fixedSize|unix.F_SEAL_SEAL)
}

func newFile(name string, size int64, seals int) (fd int, err error) {
	if fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return -1, err
	}
	if err = unix.Ftruncate(fd, size); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// Share makes a zeroed T, which must hold no pointers, in a file like those of NewFixedFile.
func Share[T any](name string) (shared *T, memfd int, err error) {
	return share[T](name, fixedSize|unix.F_SEAL_SEAL)
}

// ShareReadOnly is Share for what programs must not write. Linux before 5.1 cannot stop them.
func ShareReadOnly[T any](name string) (shared *T, memfd int, err error) {
	if shared, memfd, err = share[T](name, fixedSize); err == nil {
		_, _ = unix.FcntlInt(uintptr(memfd), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE)
	}
	return shared, memfd, err
}

func share[T any](name string, seals int) (shared *T, memfd int, err error) {
	size := unsafe.Sizeof(*shared)
	if memfd, err = newFile(name, int64(size), seals); err != nil {
		return nil, -1, fmt.Errorf("create shared memory: %w", err)
	}
	mapped, err := unix.MmapPtr(memfd, 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		unix.Close(memfd)
		return nil, -1, fmt.Errorf("map shared memory: %w", err)
	}
	return (*T)(mapped), memfd, nil
}

// Unshare frees what Share made.
func Unshare[T any](shared *T, memfd int) {
	Unmap(shared)
	unix.Close(memfd)
}

// Unmap is Unshare for one whose memfd is closed already.
func Unmap[T any](shared *T) {
	_ = unix.MunmapPtr(unsafe.Pointer(shared), unsafe.Sizeof(*shared)) // fails only for a bad range
}
