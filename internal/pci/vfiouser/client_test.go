package vfiouser

// This file has a client for tests, and a function for it to drive.

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/pci"
)

const (
	testVectors = 4
	testPage    = 64 << 10
	patience    = time.Minute
)

// window is a function whose BAR 0 shows the first page of the guest's memory.
type window struct {
	pci.Bus
	resets, closes int
	onReset        func()
}

func (w *window) Size(r pci.Region) uint64 {
	return map[pci.Region]uint64{pci.BAR0: testPage}[r]
}

func (w *window) Read(_ pci.Region, offset uint64, data []byte) {
	_ = memory.ReadAt(w.Memory, offset, data) // a failure reads as zeros
}

func (w *window) Write(_ pci.Region, offset uint64, data []byte) {
	_ = memory.WriteAt(w.Memory, offset, data)
}

func (w *window) Vectors() int { return testVectors }
func (w *window) Close()       { w.closes++ }

func (w *window) Reset() {
	w.resets++
	if w.onReset != nil {
		w.onReset()
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runPoller(t testing.TB) *loop.Poller {
	p, err := loop.NewPoller()
	must(t, err)
	stopped := make(chan struct{})
	go func() {
		p.Run()
		close(stopped)
	}()
	t.Cleanup(func() {
		p.Stop()
		<-stopped
		p.Close()
	})
	return p
}

type client struct {
	*net.UnixConn
	t        testing.TB
	poller   *loop.Poller
	server   *Conn
	function window
	ended    chan error
}

// dial returns a client that has said nothing yet.
func dial(t testing.TB, p *loop.Poller) *client {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	file := os.NewFile(uintptr(pair[0]), "client")
	defer file.Close()
	socket, err := net.FileConn(file)
	must(t, err)
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	c := &client{UnixConn: socket.(*net.UnixConn), t: t, poller: p, ended: make(chan error, 1)}
	plug := func(bus pci.Bus) pci.Function {
		c.function.Bus = bus
		return &c.function
	}
	p.Do(func() { c.server, err = Serve(p, pair[1], plug, func(err error) { c.ended <- err }) })
	must(t, err)
	t.Cleanup(func() {
		c.Close()
		p.Do(c.server.Close)
	})
	return c
}

func connect(t testing.TB, p *loop.Poller) *client {
	c := dial(t, p)
	c.do(cmdVersion, words(0))
	return c
}

func words(w ...uint32) []byte { return appendWords(nil, w...) }

func encode(cmd command, flags uint32, payload []byte) []byte {
	return append(header{id: 7, command: cmd, size: uint32(headerSize + len(payload)), flags: flags}.appendTo(nil), payload...)
}

func accessOf(offset uint64, region pci.Region, count uint32) []byte {
	return appendWords(order.AppendUint64(nil, offset), uint32(region), count)
}

func mappingOf(addr uint64) []byte {
	return order.AppendUint64(order.AppendUint64(words(32, 3, 0, 0), addr), testPage)
}

func (c *client) send(b []byte, files ...int) {
	c.t.Helper()
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	_, _, err := c.WriteMsgUnix(b, rights, nil)
	must(c.t, err)
}

func (c *client) receive() ([]byte, unix.Errno) {
	c.t.Helper()
	b := make([]byte, headerSize)
	_, err := io.ReadFull(c, b)
	must(c.t, err)
	h := parseHeader(b)
	payload := make([]byte, h.size-headerSize)
	_, err = io.ReadFull(c, payload)
	must(c.t, err)
	if h.id != 7 || h.flags&typeMask != typeReply || (h.flags&flagError != 0) != (h.errno != 0) {
		c.t.Fatalf("the reply's header is %+v", h)
	}
	return payload, unix.Errno(h.errno)
}

func (c *client) try(cmd command, payload []byte, files ...int) ([]byte, unix.Errno) {
	c.t.Helper()
	c.send(encode(cmd, 0, payload), files...)
	return c.receive()
}

func (c *client) do(cmd command, payload []byte, files ...int) []byte {
	c.t.Helper()
	reply, errno := c.try(cmd, payload, files...)
	if errno != 0 {
		c.t.Fatalf("command %d failed: %v", cmd, errno)
	}
	return reply
}

// end returns what the server ends the connection with.
func (c *client) end() error {
	c.t.Helper()
	select {
	case err := <-c.ended:
		return err
	case <-time.After(patience):
		c.t.Fatal("the connection has not ended")
		return nil
	}
}

func closeLater(t testing.TB, fd int, err error) int {
	must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	return fd
}

func newRAM(t testing.TB) int {
	fd, err := memory.NewFixedFile("vfiouser-ram", testPage)
	return closeLater(t, fd, err)
}

func newEventfd(t testing.TB, flags int) int {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|flags)
	return closeLater(t, fd, err)
}

// signals empties an eventfd that does not block.
func signals(eventfd int) uint64 {
	var count [8]byte
	_, _ = unix.Read(eventfd, count[:]) // EAGAIN leaves 0
	return order.Uint64(count[:])
}

// held counts this process's descriptors, and its mappings of newRAM's files.
func held(t testing.TB) [2]int {
	descriptors, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return [2]int{len(descriptors), bytes.Count(maps, []byte("vfiouser-ram"))}
}
