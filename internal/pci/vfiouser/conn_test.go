package vfiouser

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/pci"
)

func TestAClientReachesItsMemoryThroughTheFunction(t *testing.T) {
	c, ram := connect(t, runPoller(t)), newRAM(t)
	c.do(cmdDMAMap, mappingOf(0), ram)
	c.send(encode(cmdRegionWrite, flagNoReply, append(accessOf(8, pci.BAR0, 6), "posted"...)))
	got, inFile := c.do(cmdRegionRead, accessOf(8, pci.BAR0, 6))[accessSize:], make([]byte, 6)
	if _, err := unix.Pread(ram, inFile, 8); err != nil || string(got) != "posted" || string(inFile) != "posted" {
		t.Errorf("read %q, and the file has %q, %v", got, inFile, err)
	}
	info := c.do(cmdGetRegionInfo, words(32, 0, 0, 0, 0, 0, 0, 0))
	if order.Uint64(info[16:]) != testPage {
		t.Errorf("BAR 0 is %x", info)
	}
	c.do(cmdDMAUnmap, words(24, dmaUnmapFlagAll, 0, 0, 0, 0))
	c.do(cmdReset, nil)
	got = c.do(cmdRegionRead, accessOf(8, pci.BAR0, 1))[accessSize:]
	c.Close()
	if err := c.end(); err != nil || got[0] != 0 || c.function.resets != 1 || c.function.closes != 1 {
		t.Errorf("read %q after unmapping, and ended with %v and %+v", got, err, c.function)
	}
}

func TestMessagesMayComeInAnyPieces(t *testing.T) {
	c, ram := connect(t, runPoller(t)), newRAM(t)
	write, mapping := encode(cmdRegionWrite, 0, append(accessOf(0, pci.BAR0, 1), 'x')), encode(cmdDMAMap, 0, mappingOf(0))
	c.poller.Do(func() { // so that one read gets a message, and then the start of another with its descriptor
		c.send(write)
		c.send(mapping[:3], ram)
	})
	for _, b := range slices.Concat(mapping[3:], write) {
		c.send([]byte{b})
	}
	for range 3 {
		c.receive()
	}
	got := c.do(cmdRegionRead, accessOf(0, pci.BAR0, 1))[accessSize:]
	if string(got) != "x" {
		t.Errorf("got %q", got)
	}
}

func TestBadCommandsAreRefusedAndExplained(t *testing.T) {
	c := connect(t, runPoller(t))
	causes := make(chan error, 1)
	c.poller.Do(func() { c.server.OnRefusal = func(err error) { causes <- err } })
	for _, bad := range []struct {
		cmd     command
		payload []byte
		files   []int
		errno   unix.Errno
		cause   string
	}{
		{99, nil, nil, unix.ENOTSUP, "command 99"},
		{cmdDMAMap, words(32), nil, unix.EINVAL, "DMA_MAP has 4 bytes"},
		{cmdRegionRead, accessOf(testPage-1, pci.BAR0, 2), nil, unix.EINVAL, "no access to region 0"},
		{cmdRegionRead, accessOf(1<<64-1, pci.BAR0, 2), nil, unix.EINVAL, "no access to region 0"},
		{cmdRegionRead, accessOf(0, pci.BAR0, maxTransfer+1), nil, unix.EINVAL, "no access to region 0"},
		{cmdRegionRead, accessOf(0, pci.BAR2, 1), nil, unix.EINVAL, "region 2, which has 0"},
		{cmdRegionWrite, accessOf(0, pci.BAR0, 4), nil, unix.EINVAL, "0 bytes of data, and says 4"},
		{cmdSetIRQs, words(20, irqDataEventFD|irqActionTrigger, indexMSIX, 1<<32-1, 2), nil, unix.EINVAL, "there are 4 interrupts"},
		{cmdSetIRQs, words(20, irqDataEventFD|irqActionTrigger, indexMSIX, 0, 1), []int{newRAM(t)}, unix.EINVAL, "not the eventfds"},
	} {
		_, errno := c.try(bad.cmd, bad.payload, bad.files...)
		if errno != bad.errno {
			t.Fatalf("got %v, want %v for %q", errno, bad.errno, bad.cause)
		}
		if err := <-causes; !strings.Contains(err.Error(), bad.cause) {
			t.Errorf("the cause is %q, want %q", err, bad.cause)
		}
	}
}

func TestAClientThatIsDroppedLeavesNothing(t *testing.T) {
	p, ram, eventfd := runPoller(t), newRAM(t), newEventfd(t, 0)
	connect(t, p) // the first socket makes the runtime open descriptors of its own
	for cause, misbehave := range map[string]func(*client){
		"has 4294967295 bytes":    func(c *client) { c.send(header{size: 1<<32 - 1}.appendTo(nil), ram) },
		"has 0 bytes":             func(c *client) { c.send(header{}.appendTo(nil)) },
		"out of turn":             func(c *client) { c.send(encode(cmdReset, typeReply, nil), ram) },
		"more than 8 descriptors": func(c *client) { c.send([]byte{1}, slices.Repeat([]int{ram}, 200)...) },
		"more than 8": func(c *client) {
			c.send([]byte{1}, slices.Repeat([]int{ram}, 5)...)
			c.send([]byte{1}, slices.Repeat([]int{ram}, 5)...)
		},
	} {
		before := held(t)
		c := connect(t, p)
		c.do(cmdDMAMap, mappingOf(0), ram, ram)
		c.do(cmdReset, nil, ram)
		c.do(cmdSetIRQs, words(20, irqDataEventFD|irqActionTrigger, indexMSIX, 1, 2), eventfd, eventfd)
		c.do(cmdSetIRQs, words(20, irqDataEventFD|irqActionTrigger, indexINTx, 0, 1), eventfd)
		c.do(cmdSetIRQs, words(20, irqDataEventFD|irqActionUnmask, indexINTx, 0, 1), eventfd)
		misbehave(c)
		if err := c.end(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("it ended with %v, want %q", err, cause)
		}
		c.Close()
		after := held(t)
		if after != before {
			t.Errorf("%s: there were %v descriptors and mappings, and are %v", cause, before, after)
		}
	}
}

func TestAMachineWhoseMemoryIsNotSharedCannotStart(t *testing.T) {
	c := connect(t, runPoller(t))
	c.do(cmdDMAMap, mappingOf(0))
	_, errno := c.try(cmdGetInfo, words(16, 0, 0, 0))
	if err := c.end(); errno == 0 || !errors.Is(err, memory.ErrNotShared) {
		t.Errorf("got %v, and ended with %v", errno, err)
	}
}

func TestAClientThatDoesNotReadHoldsUpOnlyItself(t *testing.T) {
	p := runPoller(t)
	stalled, other := connect(t, p), connect(t, p)
	const reads = 2000 // their replies are far more than a socket holds
	stalled.send(bytes.Repeat(encode(cmdRegionRead, 0, accessOf(0, pci.BAR0, maxTransfer)), reads))
	for waiting := false; !waiting; time.Sleep(time.Millisecond) {
		other.do(cmdReset, nil)
		p.Do(func() { waiting = stalled.server.events == unix.EPOLLOUT })
	}
	other.do(cmdReset, nil)
	p.Do(func() {
		if len(stalled.server.unsent) > inputSize+maxMessage {
			t.Errorf("the server holds %d bytes for it", len(stalled.server.unsent))
		}
	})
	_, err := io.CopyN(io.Discard, stalled, reads*maxMessage)
	must(t, err)
	stalled.do(cmdReset, nil)
}

func TestAClientWaitsAfterALongCommand(t *testing.T) {
	c := connect(t, runPoller(t))
	const length = 2 * longTurn
	var starts []time.Time
	c.poller.Do(func() {
		c.function.onReset = func() {
			starts = append(starts, time.Now())
			time.Sleep(length)
		}
	})
	c.send(bytes.Repeat(encode(cmdReset, flagNoReply, nil), 2))
	c.do(cmdReset, nil)
	c.Close()
	must(t, c.end())
	if len(starts) != 3 || starts[1].Sub(starts[0]) < 2*length || starts[2].Sub(starts[1]) < 2*length {
		t.Errorf("commands of %v started at %v", length, starts)
	}
}

func TestNothingIsServedAfterACommandHasClosedTheConnection(t *testing.T) {
	c := connect(t, runPoller(t))
	c.poller.Do(func() { c.function.onReset = c.server.Close })
	c.send(bytes.Repeat(encode(cmdReset, 0, nil), 2))
	_, _ = io.Copy(io.Discard, c) // it ends with the connection
	c.poller.Do(func() {
		if c.function.resets != 1 || c.function.closes != 1 || len(c.ended) > 0 {
			t.Errorf("the function has %+v, and onEnd has had %d calls", c.function, len(c.ended))
		}
	})
}

func TestMSIX(t *testing.T) {
	c, eventfd := connect(t, runPoller(t)), newEventfd(t, unix.EFD_NONBLOCK)
	signal := func() { c.poller.Do(func() { c.function.SignalMSIX(2) }) }
	assign := words(20, irqDataEventFD|irqActionTrigger, indexMSIX, 2, 1)
	signal()
	c.do(cmdSetIRQs, assign, eventfd)
	signal()
	c.do(cmdSetIRQs, assign)
	signal()
	c.do(cmdSetIRQs, words(20, irqDataNone|irqActionTrigger, indexMSIX, 0, 0))
	c.do(cmdSetIRQs, assign, eventfd)
	got := signals(eventfd)
	if got != 2 {
		t.Errorf("got %d signals, want the pending one and one more", got)
	}

	full := newEventfd(t, 0)
	_, err := unix.Write(full, order.AppendUint64(nil, 1<<64-2))
	must(t, err)
	c.do(cmdSetIRQs, assign, full)
	signal() // a write would never return
}

func TestINTxMasksItselfUntilItIsServed(t *testing.T) {
	c, trigger, served := connect(t, runPoller(t)), newEventfd(t, unix.EFD_NONBLOCK), newEventfd(t, 0)
	set := func(level bool) { c.poller.Do(func() { c.function.SetINTx(level) }) }
	unmask := func() { c.do(cmdSetIRQs, words(20, irqDataNone|irqActionUnmask, indexINTx, 0, 1)) }
	want := func(when string, n uint64) {
		t.Helper()
		got := signals(trigger)
		if got != n {
			t.Errorf("%s there were %d signals, want %d", when, got, n)
		}
	}
	c.do(cmdSetIRQs, words(20, irqDataEventFD|irqActionTrigger, indexINTx, 0, 1), trigger)
	set(true)
	set(true)
	want("at first", 1)
	unmask()
	want("while it was still asserted", 1)
	set(false)
	unmask()
	want("once it was cleared", 0)

	c.do(cmdSetIRQs, words(20, irqDataEventFD|irqActionUnmask, indexINTx, 0, 1), served)
	set(true)
	want("when it was asserted again", 1)
	signal(served)
	for deadline := time.Now().Add(patience); signals(trigger) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the eventfd has not unmasked it")
		}
	}
}

// FuzzProtocol sends bytes in pieces that end at 0xfe, which stands for a file of memory, or at 0xfd, which stands for an eventfd.
func FuzzProtocol(f *testing.F) {
	const withRAM, withEventfd = 0xfe, 0xfd
	f.Add(slices.Concat(
		encode(cmdVersion, 0, words(0)), encode(cmdDMAMap, 0, mappingOf(0)), []byte{withRAM},
		encode(cmdGetInfo, 0, words(16, 0, 0, 0)), encode(cmdGetIRQInfo, 0, words(16, 0, indexMSIX, 0)),
		encode(cmdGetRegionInfo, 0, words(32, 0, 0, 0, 0, 0, 0, 0)),
		encode(cmdSetIRQs, 0, words(20, irqDataEventFD|irqActionTrigger, indexMSIX, 0, 1)), []byte{withEventfd},
		encode(cmdSetIRQs, 0, words(20, irqDataEventFD|irqActionUnmask, indexINTx, 0, 1)), []byte{withEventfd},
		encode(cmdRegionWrite, flagNoReply, append(accessOf(0, pci.BAR0, 1), 1)), encode(cmdRegionRead, 0, accessOf(0, pci.BAR0, 8)),
		encode(cmdDMAUnmap, 0, words(24, 0, 0, 0, testPage, 0)), encode(cmdReset, 0, nil),
	))
	p := runPoller(f)
	rights := map[byte][]byte{withRAM: unix.UnixRights(newRAM(f)), withEventfd: unix.UnixRights(newEventfd(f, 0))}
	connect(f, p) // the first socket makes the runtime open descriptors of its own
	f.Fuzz(func(t *testing.T, input []byte) {
		before := held(t)
		c := dial(t, p)
		go func() {
			defer c.CloseWrite()
			start := 0
			for i, b := range input {
				if rights[b] != nil {
					_, _, _ = c.WriteMsgUnix(input[start:i], rights[b], nil) // the server may have dropped the client
					start = i + 1
				}
			}
			_, _ = c.Write(input[start:])
		}()
		_, _ = io.Copy(io.Discard, c)
		_ = c.end()
		c.Close()
		after := held(t)
		if after != before || c.function.closes != 1 {
			t.Errorf("there were %v descriptors and mappings, and are %v after %d closes", before, after, c.function.closes)
		}
	})
}
