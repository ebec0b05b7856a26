package capture

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAFileKeepsNoRoomPastItsEnd(t *testing.T) {
	const size = 3 * chunkLen
	path := filepath.Join(t.TempDir(), "capture")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	o := newOutput(file, make([]byte, size), func() {}, func() {})
	o.close(nil)
	if _, err := o.wait(); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if held := info.Sys().(*syscall.Stat_t).Blocks * 512; info.Size() != size || held > size+chunkLen {
		t.Errorf("the file has %d bytes and holds %d, want %d", info.Size(), held, size)
	}
}
