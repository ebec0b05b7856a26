package memory

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxMappings keeps well under vm.max_map_count, past which Go's own heap could not grow.
const maxMappings = 16384

var liveMappings atomic.Int32

type fileRange struct {
	file           fileID
	offset, length uint64
	writable       bool
}

// mapping is a process's shared mapping, mapped here too.
type mapping struct {
	owner *Process
	key   fileRange
	bytes []byte
	users int
	unmap func([]byte) error
}

func (m *mapping) release() {
	if m.users--; m.users == 0 {
		_ = m.unmap(m.bytes) // fails only for a range that was never mapped
		delete(m.owner.mappings, m.key)
		liveMappings.Add(-1)
	}
}

// mapShared returns our mapping of the same pages, or nil: they are then reached by address.
func (p *Process) mapShared(a area) *mapping {
	key := fileRange{a.file, a.offset, a.end - a.start, a.writable}
	m := p.mappings[key]
	if m == nil {
		if p.pid == 0 || p.confined || a.file == p.unopened || liveMappings.Load() >= maxMappings {
			return nil
		}
		m = &mapping{owner: p, key: key, unmap: unix.Munmap}
		if m.bytes = p.mapFile(a); m.bytes == nil {
			m.bytes, m.unmap = p.attachSysV(a), unix.SysvShmDetach
		}
		if m.bytes == nil {
			p.unopened = a.file
			return nil
		}
		if p.mappings == nil {
			p.mappings = map[fileRange]*mapping{}
		}
		p.mappings[key] = m
		liveMappings.Add(1)
	}
	m.users++
	return m
}

// mapFile finds the area's file by its name, by map_files (which takes a
// privilege), or among the process's descriptors (as for a memfd).
func (p *Process) mapFile(a area) []byte {
	proc := fmt.Sprintf("/proc/%d/", p.pid)
	for _, path := range []string{proc + "root" + a.path, fmt.Sprintf("%smap_files/%x-%x", proc, a.start, a.end)} {
		if bytes := mapPath(path, a); bytes != nil {
			return bytes
		}
	}
	descriptors, _ := os.ReadDir(proc + "fd")
	for _, d := range descriptors {
		path := proc + "fd/" + d.Name()
		if target, _ := os.Readlink(path); target == a.path {
			if bytes := mapPath(path, a); bytes != nil {
				return bytes
			}
		}
	}
	return nil
}

// mapPath maps the area if path is its very file, and one that lives in memory.
// It opens nothing else for reading: a device or a pipe could block.
func mapPath(path string, a area) []byte {
	handle, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(handle)
	var st unix.Stat_t
	var fs unix.Statfs_t
	if unix.Fstat(handle, &st) != nil || (fileID{st.Dev, st.Ino}) != a.file || st.Mode&unix.S_IFMT != unix.S_IFREG ||
		unix.Fstatfs(handle, &fs) != nil || fs.Type != unix.TMPFS_MAGIC && fs.Type != unix.HUGETLBFS_MAGIC {
		return nil
	}
	mode, protection := unix.O_RDONLY, unix.PROT_READ
	if a.writable {
		mode, protection = unix.O_RDWR, unix.PROT_READ|unix.PROT_WRITE
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", handle), mode|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	bytes, _ := unix.Mmap(fd, int64(a.offset), int(a.end-a.start), protection, unix.MAP_SHARED)
	return bytes
}

// attachSysV attaches a System V segment, whose inode number is its id within one IPC namespace.
func (p *Process) attachSysV(a area) []byte {
	ours, _ := os.Readlink("/proc/self/ns/ipc")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/ipc", p.pid))
	if !strings.HasPrefix(a.path, "/SYSV") || a.offset != 0 || ours == "" || ours != theirs || a.file.device != sysVDevice() {
		return nil
	}
	flags := unix.SHM_RDONLY
	if a.writable {
		flags = 0
	}
	segment, err := unix.SysvShmAttach(int(a.file.inode), 0, flags)
	if err != nil {
		return nil
	}
	if uint64(len(segment)) < a.end-a.start { // its size is not rounded up to pages as the area's is
		_ = unix.SysvShmDetach(segment)
		return nil
	}
	return segment
}

// sysVDevice returns the device of the kernel's own tmpfs, so that a file merely named /SYSV is not taken for a segment.
func sysVDevice() uint64 {
	fd, err := unix.MemfdCreate("softib", unix.MFD_CLOEXEC)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // on failure no device matches
	return st.Dev
}
