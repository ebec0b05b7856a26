package session

import (
	"os"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/linux/linuxtest"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why/whytest"
)

// An attachment is a kind of step in a fuzzer's script: the descriptor that goes with a message, or that it goes by the slot.
// The body is the message, in which a file is a count among those installed and an address is an offset in scratch.
type attachment uint8

const (
	withNothing attachment = iota
	withMemory             // a sealed memfd
	withFile               // of the latest file that was installed
	inSlot
	attachments
)

const scratchSize = 64 << 10

// fakeShim speaks the shim's protocol from within the test, so the daemon's accesses are kept within scratch.
type fakeShim struct {
	*testing.T
	daemon  *daemon
	scratch []byte
	channel int
	memfd   int
	fds     []int // all that it holds; the last is that of the latest file
	files   []fileID
}

func (p *fakeShim) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *fakeShim) keep(fd int, err error) int {
	p.Helper()
	p.check(err)
	p.fds = append(p.fds, fd)
	return fd
}

// receive returns nothing once the daemon has hung up.
func (p *fakeShim) receive(socket int) []byte {
	data, control := make([]byte, abi.Size[reply]()), make([]byte, unix.CmsgSpace(4*maxFDs))
	n, controlLen, _, _, err := unix.Recvmsg(socket, data, control, unix.MSG_CMSG_CLOEXEC)
	if err == unix.EINTR {
		return p.receive(socket)
	}
	p.check(err)
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) > 0 {
		fds, err := unix.ParseUnixRights(&messages[0])
		p.check(err)
		slices.Reverse(fds)
		p.fds = append(p.fds, fds...)
	}
	return data[:n]
}

// branch sends a request with one end of a new pair of sockets, and returns the other.
func (p *fakeShim) branch(socket int, o op, payload string, more ...int) int {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	p.keep(pair[0], err)
	defer unix.Close(pair[1])
	p.check(send(socket, abi.Bytes(&request{op: o}), []byte(payload), append([]int{pair[1]}, more...)))
	return pair[0]
}

// enter returns a connect socket on which it has claimed a version.
func (p *fakeShim) enter(claimed uint32) (connectSocket int) {
	connectSocket = p.keep(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	p.check(unix.Connect(connectSocket, &unix.SockaddrUnix{Name: p.daemon.path}))
	p.receive(connectSocket)
	p.check(send(connectSocket, abi.Bytes(&greeting{version: claimed}), nil, nil))
	return connectSocket
}

func (p *fakeShim) connect() {
	connectSocket := p.enter(version)
	own := func(name string, flags int) int {
		return p.keep(unix.Open("/proc/self/"+name, flags|unix.O_CLOEXEC, 0))
	}
	session := p.branch(connectSocket, opSession, "here\x00impostor", own("maps", unix.O_RDONLY), own("mem", unix.O_RDWR))
	if g := abi.Decode[greeting](p.receive(session)); g.version != version || g.error != 0 {
		p.Fatalf("no session: %s", g.text[:])
	}
	p.channel = p.branch(session, opChannel, "")
	p.call(withNothing, abi.Bytes(&request{op: opPosted})) // now the daemon has the channel
	p.memfd = p.keep(unix.MemfdCreate("fuzz", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING))
	p.check(unix.Ftruncate(p.memfd, scratchSize))
	_, err := unix.FcntlInt(uintptr(p.memfd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	p.check(err)
}

func (p *fakeShim) address(offset linux.Address) linux.Address {
	return linux.Address(reflect.ValueOf(p.scratch).Pointer()) + offset%scratchSize
}

// call reports whether the channel is still open.
func (p *fakeShim) call(with attachment, message []byte) bool {
	r := abi.Decode[request](message)
	for _, id := range []*fileID{&r.file, &r.named[0].file, &r.named[1].file} {
		if *id < fileID(len(p.files)) {
			*id = p.files[*id]
		}
	}
	switch offset := r.address; {
	case r.op == opIoctl && !slices.Contains([]uint32{toyIncrement, toySpawn}, uint32(r.value)):
		r.address = 8 + offset%200 // a count or a length, which the toy believes
		if uint32(r.value) == toyPanic {
			r.value = toyCountOpen
		}
	default:
		r.address = p.address(offset)
	}
	copy(message, abi.Bytes(&r))
	if with != inSlot || r.op == opExit || r.op == opClosing { // which may be answered later
		p.check(send(p.channel, message, nil, [attachments][]int{withMemory: {p.memfd}, withFile: p.fds[len(p.fds)-1:]}[with]))
	} else if p.askInSlot(r, message[min(len(message), abi.Size[request]()):]) {
		return true
	}
	answer := p.receive(p.channel)
	if r := abi.Decode[reply](answer); r.outcome == outcomeInstall {
		p.files = append(p.files, r.installed.file)
	}
	return len(answer) > 0
}

// askInSlot reports whether the answer is there too.
func (p *fakeShim) askInSlot(r request, payload []byte) (answered bool) {
	p.daemon.Poller.Do(func() {
		ch := p.daemon.sessions[0].numbered[0]
		ch.slot.request, ch.slot.length, ch.slot.frame = r, uint32(len(payload)), p.address(0)
		ch.slot.stack = span{p.address(0), r.length}
		copy(ch.slot.payload[:], payload)
		ch.slot.state.Or(slotAsked)
		ch.Poll()
		answered = ch.slot.state.And(slotWatched)&slotAnswered != 0
	})
	return answered
}

// FuzzMessages sends any messages on a session's channel, while the session has registered memory.
// None may panic, and hanging up must leave the daemon with no more than it had.
func FuzzMessages(f *testing.F) {
	open := linuxtest.Step(withNothing, abi.Bytes(&request{op: opOpen}), []byte("/dev/infiniband/toy"))
	for o := opSession; o <= opLook; o++ {
		for with := range attachments {
			f.Add(slices.Concat(open, linuxtest.Step(with, abi.Bytes(&request{op: o, length: 2 * pageSize}), toyWrite{})))
		}
	}
	for value := uint64(toyIncrement); value <= toyCountForwarded; value++ {
		f.Add(slices.Concat(open, linuxtest.Step(withNothing, abi.Bytes(&request{op: opIoctl, value: value, namedCount: 1, named: [maxNamed]named{{fd: 8}}})),
			linuxtest.Step(withNothing, abi.Bytes(&request{op: opRead, length: 8}))))
	}
	// Past scratch lies as much again, for what starts near its end.
	scratch, err := unix.Mmap(-1, 0, 2*scratchSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		f.Fatal(err)
	}
	d := startDaemon(f)
	d.Poller.Do(func() { d.ZeroCopy = true })
	f.Fuzz(func(t *testing.T, script []byte) {
		before, p := openDescriptors(t), &fakeShim{T: t, daemon: d, scratch: scratch}
		p.connect()
		var region *memory.Region
		d.Poller.Do(func() {
			if region, err = d.sessions[0].program.Memory.Register(uint64(p.address(100)), scratchSize/2, true); err == nil {
				region.Share()
			}
		})
		p.check(err)
		for with, message := range linuxtest.Steps(script, attachments) {
			if !p.call(with, message) {
				break
			}
		}
		d.Poller.Do(region.Release)
		for _, fd := range p.fds {
			unix.Close(fd)
		}
		d.await(t, "all to be freed", func() bool {
			return len(d.sessions)+len(d.files)+len(d.connectSockets.open) == 0 && openDescriptors(t) <= before
		})
		whytest.WantNoBug(t, d.entries())
	})
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Error(err)
	}
	return len(entries)
}
