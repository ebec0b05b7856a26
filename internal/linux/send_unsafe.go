package linux

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// sendAtOnce sends what fits. It cannot block, so it does not tell Go's scheduler,
// whose monitor thread would be woken to watch the call.
func sendAtOnce(socket int, data []byte) {
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)),
		unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
}
