package child

import (
	"bytes"
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// IgnoresPreload says what keeps LD_PRELOAD out of a command, such as "is setuid", or else nothing.
// It excuses a static program that holds the text own, by which it shows that it needs no preload.
func IgnoresPreload(command, own string) string {
	path, _ := find(command) // Run reports a command that cannot be run
	var stat unix.Stat_t
	var mount unix.Statfs_t
	if unix.Stat(path, &stat) != nil || unix.Statfs(path, &mount) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	if mount.Flags&unix.ST_NOSUID == 0 {
		_, noCapabilities := unix.Getxattr(path, "security.capability", nil)
		switch {
		case stat.Mode&unix.S_ISUID != 0 && int(stat.Uid) != os.Getuid():
			return "is setuid"
		case stat.Mode&unix.S_ISGID != 0 && int(stat.Gid) != os.Getgid():
			return "is setgid"
		case noCapabilities == nil && os.Getuid() != 0:
			return "has file capabilities"
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	image, err := unix.Mmap(int(file.Fd()), 0, int(stat.Size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return ""
	}
	defer unix.Munmap(image)
	if isStatic(image) && !bytes.Contains(image, []byte(own)) {
		return "is statically linked"
	}
	return ""
}

// isStatic reports a 64-bit little-endian ELF file that names no interpreter. Package
// debug/elf would bring DWARF and zlib into the daemon for the sake of three fields.
func isStatic(image []byte) bool {
	const headerLen, tableAt, countAt, entryLen, interpreter = 64, 32, 56, 56, 3
	if len(image) < headerLen || !bytes.HasPrefix(image, []byte("\x7fELF\x02\x01")) {
		return false
	}
	table := image[min(binary.LittleEndian.Uint64(image[tableAt:]), uint64(len(image))):]
	for range binary.LittleEndian.Uint16(image[countAt:]) {
		if len(table) < entryLen || binary.LittleEndian.Uint32(table) == interpreter {
			return false
		}
		table = table[entryLen:]
	}
	return true
}
