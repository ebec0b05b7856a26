package capture

import (
	"os"

	"golang.org/x/sys/unix"
)

const maxReserve = 64 << 20

// fileTail has a file's blocks allocated ahead of its end, which is far cheaper than a page at
// a time. It changes neither size nor contents, so its errors are ignored. A nil one does nothing.
type fileTail struct {
	file          *os.File
	end, reserved int64
}

// reserve comes before a write of n bytes.
func (t *fileTail) reserve(n int) {
	if t == nil {
		return
	}
	if t.end += int64(n); t.end > max(t.reserved, chunkLen) {
		from := t.reserved
		t.reserved = t.end + min(t.end, maxReserve)
		_ = unix.Fallocate(int(t.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, from, t.reserved-from)
	}
}

// release gives back what was not written.
func (t *fileTail) release() {
	if t == nil {
		return
	}
	if info, err := t.file.Stat(); err == nil && info.Size() < t.reserved {
		_ = t.file.Truncate(info.Size())
	}
}
