package memory

import "golang.org/x/sys/unix"

// Confine is for another user's process. It is then reached only through what it has
// handed over, never by its pid: our own rights may be greater, and outlast an exec.
func (p *Process) Confine() { p.confined, p.byPID = true, false }

// ofProc returns fd if it is a file in /proc, and else closes it: reading anything else might block.
func ofProc(fd int) int {
	var fs unix.Statfs_t
	var st unix.Stat_t
	if unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC && unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
		return fd
	}
	unix.Close(fd)
	return -1
}
