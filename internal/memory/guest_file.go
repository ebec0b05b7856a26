package memory

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// What one guest may take of the daemon's mappings and address space.
const (
	maxGuestFiles = 512
	maxGuestBytes = 4 << 40
)

// guestFile is a mapping of a whole file, which all of a guest's ranges in that file share.
type guestFile struct {
	id       fileID
	writable bool
	bytes    []byte
	users    int
}

// holdFile returns a mapping of at least size bytes, or nil if the file is out of reach.
func (g *Guest) holdFile(fd int, size uint64, writable bool) (*guestFile, error) {
	var st unix.Stat_t
	if !livesInMemory(fd) || unix.Fstat(fd, &st) != nil {
		return nil, nil
	}
	id, mapped := fileID{device: st.Dev, inode: st.Ino}, uint64(0)
	for _, f := range g.files {
		if f.id == id && f.writable == writable && size <= uint64(len(f.bytes)) {
			f.users++
			return f, nil
		}
		mapped += uint64(len(f.bytes))
	}
	size = max(size, uint64(st.Size))
	switch {
	case mapsPrivately(g.PID, id):
		return nil, nil
	case size > maxGuestBytes-mapped || len(g.files) == maxGuestFiles || liveMappings.Load() >= maxMappings:
		return nil, why.Errorf(unix.ENOMEM, "the daemon has no room to map another file, of %d bytes, beside the guest's %d", size, len(g.files))
	}
	protection := unix.PROT_READ
	if writable {
		protection |= unix.PROT_WRITE
	}
	content, err := unix.Mmap(fd, 0, int(size), protection, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes of the guest's memory: %w", size, err)
	}
	_ = unix.Madvise(content, unix.MADV_DONTFORK) // only saves time when the daemon starts a process
	liveMappings.Add(1)
	f := &guestFile{id, writable, content, 1}
	g.files = append(g.files, f)
	return f, nil
}

func (g *Guest) releaseFile(f *guestFile) {
	f.users--
	if f.users > 0 {
		return
	}
	_ = unix.Munmap(f.bytes) // fails only for a range that was never mapped
	liveMappings.Add(-1)
	g.files = slices.DeleteFunc(g.files, func(other *guestFile) bool { return other == f })
}

// livesInMemory keeps out the files whose pages could make the loop wait. Only those of tmpfs
// and hugetlbfs have seals, and asking for them calls no file system.
func livesInMemory(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	return err == nil
}

// mapsPrivately reports whether a process has only a copy of a file. QEMU passes the file of a backend that has share=off too.
func mapsPrivately(pid int, file fileID) bool {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // if it cannot be read, the file is taken to be shared
	inode := fmt.Appendf(nil, " %d ", file.inode)
	for line := range bytes.Lines(maps) {
		if !bytes.Contains(line, inode) {
			continue
		}
		a := parseArea(line)
		if a.file == file {
			return !a.shared
		}
	}
	return false
}
