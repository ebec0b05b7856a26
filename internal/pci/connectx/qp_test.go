package connectx

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/pci"
)

func TestSendsGoRoundTheRings(t *testing.T) {
	for _, service := range []uint32{serviceRC, serviceUC} {
		a, b := connectedPair(t, service)
		for i := range 3 * ringEntries {
			source, data := a.g.filled(3000)
			buffer := b.receive(pageSize)
			a.post(opSend, sge(source, 1000, reservedLKey), sge(source+1000, 2000, reservedLKey))
			sent, received := a.cq.want(succeeded)[0], b.cq.want(succeeded)[0]
			if sent.index() != i || sent.qp() != a.number || received.qp() != b.number {
				t.Fatalf("message %d has the completions %x and %x", i, sent, received)
			}
			wantBytes(t, "the receive", buffer[:received.length()], data)
		}
	}
}

func TestAtomicOperations(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	word, result := b.g.alloc(8), sge(a.g.alloc(8), 8, reservedLKey)
	target := remote(word, b.g.registerAll(0x20))
	a.post(opFetchAdd, target, long(0x12ff, 0), result)
	a.post(opMaskedFetchAdd, target, long(0x0101, 0x80), result)                          // no carry leaves the low byte
	a.post(opMaskedCompareSwap, target, long(0xabcdef, 0x13aa, 0xff0000, 0xff00), result) // only the second byte is compared
	a.cq.want(succeeded, succeeded, succeeded)
	got := binary.NativeEndian.Uint64(b.g.bytes(word, 8))
	if got != 0xab1300 {
		t.Errorf("the word is %#x", got)
	}
}

func TestOnlyItsOwnUARRingsAQueuePair(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	buffer := b.receive(4)
	entry := a.write(opSend, 0, 0, inline([]byte("data")))
	a.g.write32(pci.BAR2, (testUAR+1)*pageSize+0x14, a.number<<8)
	a.cq.want()

	be.PutUint32(entry[4:], be.Uint32(entry[4:])|a.number<<8)
	for i := 0; i < len(entry); i += 8 {
		a.g.dev.Write(pci.BAR2, uint64((uarPages+testUAR)*pageSize+256+i), entry[i:][:8])
	}
	a.cq.want(succeeded)
	wantBytes(t, "what BlueFlame sent", buffer, []byte("data"))
}

func TestQueryGivesWhatTheTransitionsSet(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	const alternatePath, minRNRTimer, migration, retryCount = 1 << 0, 1 << 6, 1 << 10, 1 << 12
	want := a.readyContext(b)
	want[0], want[2], want[0x94] = 3<<4, 1<<3, 20
	copy(want[0x44:], words(1, 1<<23|1<<16|b.g.lid(), 9<<27|8<<8|64, 0x12<<20|0x34567, 1, 2, 3, 4, 5<<26))
	ignored := slices.Clone(want)
	ignored[0x71]-- // RTS2RTS_QP cannot change the count of retries
	a.g.do(cmdRTS2RTS, a.args(alternatePath|minRNRTimer|migration|retryCount, ignored))
	want[0x38], want[0x72] = 0, want[0x72]|1<<3 // the driver reads only the port and the SL, and the queue pair keeps its right to register
	clear(want[0xa8:][:4])                      // RC has no Q_Key
	got := a.g.do(cmdQueryQP, args{modifier: a.number}).mailbox[8:][:len(want)]
	if !slices.Equal(got, want) {
		t.Errorf("the context is\n%x, want\n%x", got, want)
	}
}

func TestDrainingFlushingAndResetting(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	g, drain := a.g, a.args(0, nil)
	drain.modifier |= 1 << 31
	g.do(cmdRTS2SQD, drain)
	g.wantEvents(a.number, eventSQDrained)
	a.post(opNop)
	a.cq.want()
	g.refused(cmdRTS2RTS, a.args(0, nil), statusBadQPState, "is in SQD, and this command is for one in RTS")
	g.do(cmdSQD2SQD, a.args(1<<14, a.readyContext(b)))
	g.do(cmdSQD2RTS, a.args(0, nil))
	a.cq.want(succeeded)

	g.do(cmd2ERR, a.args(0, nil))
	a.post(opWrite, remote(0, 0)) // as ib_drain_qp does
	a.receive(1)
	a.cq.want(flushed, flushed)
	g.do(cmd2RST, args{modifier: a.number, opModifier: 2})
	g.do(cmdHW2SWCQ, args{modifier: a.cq.number, opModifier: 1})
	if a.state() != 0 || g.dev.adapter.Counts() != (adapter.Counts{Contexts: 1}) {
		t.Errorf("the state is %d, and the adapter has %+v", a.state(), g.dev.adapter.Counts())
	}
}

func TestAFailedDatagramStopsOnlyTheSendQueue(t *testing.T) {
	a, b := connectedPair(t, serviceUD)
	a.post(opSend, b.address(), sge(0, 1, keyOf(0x20)))
	a.cq.want(localProtectionError)
	if a.state() != 4 {
		t.Fatalf("the state is %d, want SQER", a.state())
	}
	a.g.do(cmdSQERR2RTS, a.args(0, nil))
	buffer := b.receive(44)
	a.post(opSend, b.address(), inline([]byte("data")))
	a.cq.want(succeeded)
	received := b.cq.want(succeeded)[0]
	if received.source() != a.number || string(buffer[40:]) != "data" {
		t.Errorf("the completion is %x, and the buffer has %q", received, buffer)
	}
}

func TestALargeSendArrivesAsSegmentsWithChecksums(t *testing.T) {
	a, b := connectedPair(t, serviceUD)
	const mss, length = 1000, 2500
	source, data := a.g.filled(length)
	headers := words(0x0800<<16, 0x45<<24|40+length, 0, 64<<24|6<<16, 0x0a000001, 0x0a000002, 1<<16|2, 100, 0, 5<<28|0x10<<16|512, 0)
	buffers := [][]byte{b.receive(2048), b.receive(2048), b.receive(2048)}
	a.write(opLargeSend, 3<<4, 0, b.address(), padded(append(words(mss<<16|uint32(len(headers))), headers...)), sge(source, length, reservedLKey))
	a.ring()
	a.cq.want(succeeded)
	var joined []byte
	for i, e := range b.cq.want(succeeded, succeeded, succeeded) {
		frame := buffers[i][40:e.length()]
		if !inet.ChecksumsValid(frame) || e[19]&4 == 0 {
			t.Errorf("segment %d has a bad checksum, or its completion says so: %x", i, e)
		}
		joined = append(joined, frame[len(headers):]...)
	}
	wantBytes(t, "the segments", joined, data)
}

func TestASharedReceiveQueueHasItsEvents(t *testing.T) {
	a, b := newPair(t, serviceRC)
	const number = reservedSRQs
	shared := b.g.createSRQ(number, noXRCD, 0)
	b.context[0x09] = 0xfc // as the driver leaves it
	copy(b.context[0xac:], words(1<<24|number))
	a.connect(b)
	b.connect(a)
	buffer := shared.receive(4, reservedLKey)
	shared.receive(4, reservedLKey)
	b.g.do(cmdArmSRQ, args{param: 2, modifier: number})
	limit := func() uint16 { return be.Uint16(b.g.do(cmdQuerySRQ, args{modifier: number}).mailbox[0x1c:]) }
	armed := limit()
	a.post(opSend, inline([]byte("data")))
	b.g.wantEvents(number, eventSRQLimit)
	if armed != 2 || limit() != 0 || string(buffer) != "data" {
		t.Errorf("the limit went from %d to %d, and the buffer has %q", armed, limit(), buffer)
	}
	b.g.refused(cmdHW2SWSRQ, args{modifier: number}, statusResourceBusy, "still use the shared receive queue")
	b.g.do(cmd2ERR, b.args(0, nil))
	b.g.wantEvents(b.number, eventLastWQE)
}

func TestXRCReachesTheQueuesOfOneDomain(t *testing.T) {
	a, b := newPair(t, serviceXRC)
	const domain, number, remoteInvalidRequest = noXRCD + 1, reservedSRQs, 0x12
	b.number |= 1 << 23
	b.context[0x9b] = domain
	key := b.g.registerAll(0x20)
	buffer := b.g.createSRQ(number, domain, b.cq.number).receive(4, key)
	b.g.createSRQ(number+1, domain+1, b.cq.number).receive(4, key)
	a.connect(b)
	b.connect(a)
	a.write(opSend, number<<8, 0, inline([]byte("data")))
	a.write(opSend, (number+1)<<8, 0, inline([]byte("data")))
	a.ring()
	a.cq.want(succeeded, remoteInvalidRequest)
	received := b.cq.want(succeeded)[0]
	if received.qp() != b.number || received.source() != number || string(buffer) != "data" {
		t.Errorf("the completion is %x, and the buffer has %q", received, buffer)
	}
	b.g.do(cmd2RST, args{modifier: b.number, opModifier: 2})
	b.g.do(cmdHW2SWSRQ, args{modifier: number})
	if len(b.g.dev.queues.xrcds) != 1 {
		t.Errorf("%d domains are left, want the one that has a queue", len(b.g.dev.queues.xrcds))
	}
	b.g.reset()
	b.g.wantNoObjects()
}

func TestBadQueuePairsAreRefused(t *testing.T) {
	a, b := newPair(t, serviceRC)
	for _, c := range []struct {
		at     int
		value  byte
		status status
		cause  string
	}{
		{0x01, 2, statusBadParam, "service type 2"},
		{0x01, serviceMLX, statusBadParam, "the MLX transport is for QP0 and QP1"},
		{0x09, 15 << 3, statusBadParam, "max_recv_wr is 32768"},
		{0x09, 6, statusBadParam, "max_recv_sge is 64"},
		{0x0a, 1, statusBadParam, "entries of 2^5 bytes"},
		{0x0a, 14<<3 | 2, statusBadSegment, "receive queue"},
		{0x7f, 0xff, statusBadResourceState, "has not given the card completion queue 0xff"},
		{0xa0, 1, statusBadSegment, "doorbell record"},
		{0xac, 1, statusBadResourceState, "has not given the card shared receive queue"},
		{0xc0, 2, statusBadParam, "no inline receive"},
		{0xc8, 20, statusBadParam, "pages of 2^32 bytes"},
	} {
		context := slices.Clone(a.context)
		context[c.at] = c.value
		a.g.refused(cmdRST2INIT, a.args(0, context), c.status, c.cause)
	}
	if a.g.dev.adapter.Counts() != (adapter.Counts{Contexts: 1, CQs: 1}) {
		t.Errorf("the refusals have left %+v", a.g.dev.adapter.Counts())
	}
	a.g.refused(cmdINIT2RTR, a.args(0, a.readyContext(b)), statusBadQPState, "is in RESET")
	a.g.do(cmdRST2INIT, a.args(0, a.context))
	a.g.refused(cmdINIT2RTR, a.args(0, a.context), statusBadParam, "path_mtu is 0")
	a.number = 8
	a.g.refused(cmdRST2INIT, a.args(0, a.context), statusBadResourceState, "the firmware keeps")
}

func TestStrictModeFindsAGuestsBugs(t *testing.T) {
	a, b := newPair(t, serviceRC)
	a.g.cluster.Fabric.Strict = true
	a.connect(b)
	b.connect(a)
	source, data := a.g.filled(8)
	key := a.g.register(0x20, 0, 0, 8, source)
	b.receive(8)
	a.post(opSend, sge(0, 8, key))
	a.g.cluster.RunPending()
	data[0]++
	a.g.settle()
	a.g.do(cmdHW2SWMPT, args{modifier: 0x20})
	for _, finding := range []string{"the buffer at 0x0 changed while the SEND", "was deregistered while the SEND"} {
		if !strings.Contains(a.g.explanations(), finding) {
			t.Errorf("no finding has %q:\n%s", finding, a.g.explanations())
		}
	}
}

func TestACommandDoesNotOvertakeADoorbell(t *testing.T) {
	for _, op := range []opcode{cmd2ERR, cmd2RST, cmdHW2SWMPT} {
		a, b := connectedPair(t, serviceRC)
		source, data := a.g.filled(8)
		buffer, command := b.receive(8), args{modifier: a.number}
		if op == cmdHW2SWMPT {
			command.modifier = 0x20
		}
		a.post(opSend, sge(source, 8, a.g.registerAll(0x20)))
		a.g.do(op, command)
		a.cq.want(succeeded)
		wantBytes(t, op.String(), buffer, data)
	}
}
