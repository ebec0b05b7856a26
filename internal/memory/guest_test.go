package memory

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const guestPage = 64 << 10 // a whole number of any machine's pages

func ramFile(t *testing.T, size int64) int {
	fd, err := newFile("guest", size, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	return fd
}

func newGuest(t *testing.T) *Guest {
	g, before := new(Guest), liveMappings.Load()
	t.Cleanup(func() {
		g.UnmapAll()
		if len(g.files) != 0 || liveMappings.Load() != before {
			t.Errorf("%d files are still mapped", len(g.files))
		}
	})
	return g
}

func mustMap(t *testing.T, g *Guest, addr uint64, fd int, offset uint64, writable bool) {
	t.Helper()
	if err := g.Map(addr, guestPage, fd, offset, writable); err != nil {
		t.Fatal(err)
	}
}

func TestAGuestsRangesAreReachedByTheirRights(t *testing.T) {
	g, fd := newGuest(t), ramFile(t, 2*guestPage)
	mustMap(t, g, guestPage, fd, 0, true)
	mustMap(t, g, 0, fd, guestPage, true)
	mustMap(t, g, 2*guestPage, fd, 0, false)
	mustMap(t, g, 3*guestPage, -1, 0, true)

	got := make([]byte, 3)
	if err := errors.Join(WriteAt(g, guestPage-3, []byte("across")), ReadAt(g, 2*guestPage, got)); err != nil || string(got) != "oss" {
		t.Errorf("got %q, %v", got, err)
	}
	for addr, want := range map[uint64]string{
		2*guestPage - 1: "at 0x20000 is read-only", 3 * guestPage: "not shared at 0x30000", 4 * guestPage: "no memory at 0x40000", 1<<64 - 1: "no memory",
	} {
		_, registered := g.Register(addr, 2, true)
		for _, err := range []error{WriteAt(g, addr, []byte("no")), registered} {
			if !errors.Is(err, unix.EFAULT) || !strings.Contains(err.Error(), want) {
				t.Errorf("at %#x got %v, want %q", addr, err, want)
			}
		}
	}
}

func TestARegionDoesNotOutliveItsGuestsRange(t *testing.T) {
	g := newGuest(t)
	mustMap(t, g, guestPage, ramFile(t, guestPage), 0, true)
	region, err := g.Register(guestPage, guestPage, true)
	if err != nil {
		t.Fatal(err)
	}
	if g.Unmap(guestPage, 1) == nil || g.Unmap(guestPage+1, guestPage) == nil || g.Map(guestPage+1, 1, -1, 0, true) == nil || g.Map(1<<64-1, 2, -1, 0, true) == nil {
		t.Error("a range was cut, overlapped or wrapped")
	}
	if err := g.Unmap(0, 4*guestPage); err != nil {
		t.Fatal(err)
	}
	var b Batch
	b.Add([]Span{region.Span(0, 1)}, []byte{1}, 0)
	if _, err := b.Write(); !errors.Is(err, unix.EFAULT) {
		t.Errorf("got %v", err)
	}
}

func TestAGuestsTruncatedFileFailsTheCopy(t *testing.T) {
	g, fd := newGuest(t), ramFile(t, guestPage)
	mustMap(t, g, 0, fd, 0, true)
	if err := unix.Ftruncate(fd, 0); err != nil {
		t.Fatal(err)
	}
	if done, err := g.Write([]Piece{{0, nil}, {8, []byte("gone")}}); done != 1 || !errors.Is(err, unix.EFAULT) {
		t.Errorf("got %d, %v", done, err)
	}
}

func TestMemoryThatAGuestDoesNotShareIsFound(t *testing.T) {
	mapped := func(flags int) int {
		fd := ramFile(t, guestPage)
		bytes, err := unix.Mmap(fd, 0, guestPage, unix.PROT_READ|unix.PROT_WRITE, flags)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Munmap(bytes) })
		return fd
	}
	other, err := os.Open("/proc/self/stat")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	for name, c := range map[string]struct {
		fd   int
		want error
	}{
		"no file":           {-1, ErrNotShared},
		"not in memory":     {int(other.Fd()), ErrNotShared},
		"a private mapping": {mapped(unix.MAP_PRIVATE), ErrNotShared},
		"a shared mapping":  {mapped(unix.MAP_SHARED), nil},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t)
			g.PID = os.Getpid()
			mustMap(t, g, 0, c.fd, 0, true)
			mustMap(t, g, guestPage, -1, 0, true) // video memory
			if err := g.CheckShared(); err != c.want {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

func TestAGuestsRangesAreBounded(t *testing.T) {
	g := newGuest(t)
	if err := g.Map(0, 2*maxGuestBytes, ramFile(t, 0), 0, true); !errors.Is(err, unix.ENOMEM) {
		t.Errorf("got %v", err)
	}
	fd := ramFile(t, 2*guestPage)
	for i := range uint64(MaxGuestRanges) {
		mustMap(t, g, i*guestPage, fd, i%2*guestPage, true)
	}
	if len(g.files) != 1 {
		t.Errorf("one file is mapped %d times", len(g.files))
	}
	if err := g.Map(1<<40, 1, -1, 0, false); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("got %v", err)
	}
}
