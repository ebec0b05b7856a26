package session

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
)

// The toy device's ioctls, as in testdata/program.c.
const (
	toyIncrement = 0x1b00 + iota
	toyCountOpen
	toyPush
	toyPushLong
	toyWithdrawOdd
	toySpawn
	toyPushTo
	toyPanic
	toyComplain
	toyCountWrites
	toyCountForwarded
)

// toys is a linux.System with one device, which uses all that a file can.
type toys struct {
	log     *why.Log
	open    int
	fetched []string // what writes pointed at
}

type toy struct {
	linux.Base
	system    *toys
	inbox     *linux.Inbox
	memory    memory.Space
	memfd     *os.File
	pushed    uint64
	writes    int
	forwarded int
}

type toyWrite struct {
	_        uint32 // its kind, for the shim
	sequence uint32
	text     uint64 // the address of four bytes, or 0
}

func (s *toys) Open(c linux.Caller, path string, _ int) (linux.File, error) {
	if path != "/dev/infiniband/toy" {
		return nil, why.Errorf(unix.ENOENT, "no device %s", path)
	}
	return s.newToy(c), nil
}

func (*toys) Query(linux.Caller, []byte) ([]byte, error) { return nil, unix.ENOENT }

func (s *toys) newToy(c linux.Caller) *toy {
	s.open++
	t := &toy{system: s, memory: c.Memory()}
	t.Device, t.FatalEvent = linux.DeviceNumber{Major: 231, Minor: 7}, []byte("goodbye")
	t.inbox = linux.NewInbox(&t.Base)
	linux.NewOutbox(&t.Base, abi.Size[toyWrite](), abi.Size[toyWrite](), t.receive).Allow(1)
	return t
}

func (t *toy) Close() {
	t.system.open--
	t.memfd.Close()
}

func (t *toy) push(length int) {
	message := make([]byte, length)
	binary.LittleEndian.PutUint64(message[length-8:], t.pushed)
	t.pushed++
	t.inbox.Push(message)
}

func (t *toy) Ioctl(c linux.Caller, request uint32, arg linux.Address) (int, error) {
	switch request {
	case toyIncrement:
		var n uint64
		if err := c.CopyIn(abi.Bytes(&n), arg); err != nil {
			return 0, err
		}
		n++
		c.CopyOut(arg+8, abi.Bytes(&n))
	case toyCountOpen:
		return t.system.open, nil
	case toyPush:
		for range arg {
			t.push(8)
		}
	case toyPushLong:
		t.push(int(arg))
	case toyWithdrawOdd:
		return t.inbox.Withdraw(func(m []byte) bool { return m[0]%2 == 1 }), nil
	case toySpawn:
		return 0, c.Install(t.system.newToy(c), arg, 4)
	case toyPushTo:
		other, err := c.File(int(arg))
		if err != nil {
			return 0, err
		}
		other.(*toy).push(8)
	case toyPanic:
		panic("toy broke")
	case toyComplain:
		for i := range arg {
			t.system.log.Record(c.Program(), why.Completion, 0, fmt.Sprintf("complaint %d\x1b", i))
		}
	case toyCountWrites:
		return t.writes, nil
	case toyCountForwarded:
		return t.forwarded, nil
	}
	return 0, nil
}

func (t *toy) Read(_ linux.Caller, size int) ([]byte, error) {
	t.forwarded++
	switch message, taken := t.inbox.Take(size); {
	case message == nil:
		return nil, linux.ErrWouldBlock
	case !taken:
		return message[:size], unix.ENOSPC
	default:
		return message, nil
	}
}

// Mmap has nothing at offset 0, and elsewhere a page that starts with the text "toy".
func (t *toy) Mmap(c linux.Caller, offset, length uint64) (linux.Mapping, error) {
	if offset == 0 {
		return t.Base.Mmap(c, offset, length)
	}
	if t.memfd == nil {
		fd, err := unix.MemfdCreate("toy", unix.MFD_CLOEXEC)
		if err != nil {
			return linux.Mapping{}, err
		}
		t.memfd = os.NewFile(uintptr(fd), "toy")
	}
	_, err := t.memfd.WriteAt([]byte("toy"), 0)
	return linux.Mapping{FD: int(t.memfd.Fd())}, err
}

func (t *toy) Write(_ linux.Caller, data []byte) (int, error) {
	t.forwarded++
	return len(data), t.receive(data)
}

func (t *toy) receive(data []byte) error {
	w := abi.Decode[toyWrite](data)
	if int(w.sequence) != t.writes {
		return why.Errorf(unix.EINVAL, "write %d came in place of %d", w.sequence, t.writes)
	}
	t.writes++
	if w.text != 0 {
		text := make([]byte, 4)
		if err := memory.ReadAt(t.memory, w.text, text); err != nil {
			return err
		}
		t.system.fetched = append(t.system.fetched, string(text))
	}
	return nil
}
