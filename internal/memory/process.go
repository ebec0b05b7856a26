package memory

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// Process is the Space of another process.
type Process struct {
	Usage Usage
	// OverLimit, if set, decides on a registration that would pass the memlock limit. It may return the error that it is given.
	OverLimit func(error) error
	// ZeroCopy lets Region.Share ask for pages to be moved.
	ZeroCopy bool
	// OnStale, if set, hears of each copy that fails on a stale registration.
	OnStale func(error)

	pid       int
	mem, maps int  // its own /proc/self/mem and /proc/self/maps, or -1
	byPID     bool // process_vm_readv and process_vm_writev have not been refused
	confined  bool
	closed    bool
	vectors   vectors
	gatherer  gatherer
	areas     areaReader
	mappings  map[fileRange]*mapping
	unopened  fileID // the last shared file that could not be opened
	pins      pins
	moves     moves

	surveys      []survey
	surveySerial uint64
}

// OpenProcess takes over the descriptors that a process opened on itself, either
// of which may be -1. The pid is 0 if the process is not in sight of our namespace.
func OpenProcess(pid, mem, maps int) *Process {
	return &Process{pid: pid, mem: ofProc(mem), maps: ofProc(maps), byPID: pid > 0}
}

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

// Confine is for another user's process. It is then reached only through what it has
// handed over, never by its pid: our own rights may be greater, and outlast an exec.
func (p *Process) Confine() { p.confined, p.byPID = true, false }

// Close ends all access by address. Call it as soon as the process ends or execs,
// since its pid may then come to mean another's memory.
func (p *Process) Close() {
	if p.closed {
		return
	}
	p.closed = true
	p.pins.stopWatch()
	for _, fd := range [...]int{p.mem, p.maps} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// Read implements Space.
func (p *Process) Read(pieces []Piece) (int, error) {
	return p.gatherer.read(pieces, func(windows []Piece) (int, error) {
		return p.transfer(windows, unix.SYS_PROCESS_VM_READV, unix.Pread)
	})
}

// Write implements Space.
func (p *Process) Write(pieces []Piece) (int, error) {
	return p.transfer(pieces, unix.SYS_PROCESS_VM_WRITEV, unix.Pwrite)
}

type fileIO func(fd int, data []byte, offset int64) (int, error)

func (p *Process) transfer(pieces []Piece, trap uintptr, io fileIO) (done int, err error) {
	if p.closed {
		return 0, ErrGone
	}
	for p.byPID && done < len(pieces) {
		some := pieces[done:min(len(pieces), done+maxVectors)]
		moved, errno := p.vectors.call(trap, p.pid, some)
		if errno == unix.ESRCH && p.mem < 0 {
			return done, ErrGone
		}
		// ESRCH also comes from a live process whose first thread has ended.
		if errno != 0 && errno != unix.EFAULT {
			p.byPID = false
			break
		}
		p.Usage.ProcessVM += uint64(moved)
		for _, piece := range some {
			if moved -= len(piece.Data); moved < 0 {
				return done, Fault(piece.Addr, len(piece.Data))
			}
			done++
		}
	}
	for ; done < len(pieces); done++ {
		if err := p.transferByFile(pieces[done], io); err != nil {
			return done, err
		}
	}
	return done, nil
}

func (p *Process) transferByFile(piece Piece, io fileIO) error {
	if p.mem < 0 {
		return why.Errorf(unix.EFAULT, "the program's memory is out of reach: process_vm_readv is refused, and it could not open /proc/self/mem")
	}
	for addr, data := piece.Addr, piece.Data; len(data) > 0; {
		if addr > math.MaxInt64 {
			return Fault(piece.Addr, len(piece.Data))
		}
		n, err := io(p.mem, data, int64(addr))
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			return Fault(piece.Addr, len(piece.Data))
		case n == 0:
			return ErrGone
		}
		p.Usage.ProcMem += uint64(n)
		addr, data = addr+uint64(n), data[n:]
	}
	return nil
}

// Register implements Space. Memory that the process maps shared is mapped here too, where that is allowed.
func (p *Process) Register(addr, length uint64, writable bool) (*Region, error) {
	if p.closed {
		return nil, ErrGone
	}
	inspect := p.inspect
	if p.maps < 0 {
		inspect = p.inspectBlind
	}
	region := &Region{space: p, addr: addr}
	pin := &pin{owner: p, region: region, length: length}
	if p.OverLimit != nil {
		if err := p.checkMemlock(pin); err != nil && p.OverLimit(err) != nil {
			return nil, err
		}
	}
	if err := inspect(pin, writable); err != nil {
		region.Release()
		return nil, err
	}
	region.pin = pin
	p.pins.add(pin)
	return region, nil
}

func (p *Process) inspect(pin *pin, writable bool) error {
	region, addr, length := pin.region, pin.region.addr, pin.length
	pin.shared = true
	p.areas.forget()
	for at, end := addr, addr+length; at < end; {
		a, found := p.areas.find(p.maps, at)
		switch {
		case !found:
			return why.Errorf(unix.EFAULT, "nothing is mapped at %#x, %d bytes into the range", at, at-addr)
		case !a.readable && !a.writable:
			return why.Errorf(unix.EFAULT, "the memory at %#x is mapped with no access", at)
		case writable && !a.writable:
			return why.Errorf(unix.EFAULT, "the memory at %#x is read-only, and the access flags ask to write to it", at)
		case p.isMoved(a):
			p.openWindow(pin, a)
			pin.shared = false
		case a.shared && at == addr && end <= a.end:
			if m := p.mapShared(a); m != nil {
				region.shared, region.direct = m, m.bytes[addr-a.start:][:length]
			}
		}
		at, pin.shared = a.end, pin.shared && a.shared
	}
	return nil
}

// inspectBlind does without the list of mappings: it tries the range's two ends.
func (p *Process) inspectBlind(pin *pin, _ bool) error {
	var ends [2]byte
	_, err := p.Read([]Piece{{pin.region.addr, ends[:1]}, {pin.region.addr + pin.length - 1, ends[1:]}})
	return err
}
