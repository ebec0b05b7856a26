package loop

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestTaskCanRecoverFromAMemoryFault(t *testing.T) {
	page, err := unix.Mmap(-1, 0, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(page)
	p, err := NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	var fault any
	p.Soon(func() {
		defer func() {
			fault = recover()
			go p.Stop()
		}()
		page[0]++
	})
	if p.Run(); fault == nil {
		t.Fatal("the task met no fault")
	}
}
