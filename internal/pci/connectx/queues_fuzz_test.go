package connectx

import (
	"slices"
	"testing"
)

var fuzzedServices = [...]uint32{serviceRC, serviceUC, serviceUD, serviceXRC, serviceMLX}

// fuzzedPair returns two queue pairs in RESET whose guests have a key of each kind, and a shared receive queue.
func fuzzedPair(t *testing.T, choice uint8) (a, b *queuePair) {
	service := fuzzedServices[int(choice)%len(fuzzedServices)]
	a, b = newPair(t, service)
	for _, q := range []*queuePair{a, b} {
		g := q.g
		g.registerAll(0x20)
		g.register(0x21, permAll, 0x10, pageSize, g.alloc(pageSize), g.alloc(pageSize))
		g.allocFastRegion(0x22, 4)
		g.do(cmdSW2HWMPT, args{mailbox: words(3<<28, 1<<7, 0x23, testPD), modifier: 0x23})
		g.createSRQ(reservedSRQs, noXRCD+1, q.cq.number).receive(64, keyOf(0x20))
		g.createSRQ(reservedSRQs+1, noXRCD, 0).receive(64, keyOf(0x20))
		if service == serviceMLX {
			g.do(cmdConfSpecialQP, args{modifier: 0x48})
			q.number = 0x4a
		}
	}
	if service == serviceXRC {
		b.number, b.context[0x9b] = b.number|1<<23, noXRCD+1
	}
	return a, b
}

// wantAllFreed resets both cards. The driver's cleanup looks for panics.
func wantAllFreed(a, b *queuePair) {
	for _, g := range []*driver{a.g, b.g} {
		g.settle()
		g.reset()
		g.wantNoObjects()
	}
}

// FuzzRings executes a send ring, against a peer whose receive ring and doorbell records are noise too.
func FuzzRings(f *testing.F) {
	request := func(opcode uint32, segments ...[]byte) []byte {
		body := slices.Concat(segments...)
		return append(slices.Concat(words(opcode, uint32(1+len(body)/16), reservedSRQs<<8|3<<2, 0), body), make([]byte, 1<<sendShift-16-len(body))...)
	}
	data, address := sge(ramBase, 100, reservedLKey), words(1<<24, 2, 0, 0, 0, 0, 0, 0, 0x80049, testQKey, 0, 0)
	receive := append(sge(ramBase, 4096, keyOf(0x20)), sge(0, 0, 0x100)...)
	for service := range uint8(len(fuzzedServices)) {
		for _, ring := range [][]byte{
			slices.Concat(request(opSend, data), request(opWrite, remote(0x10, keyOf(0x21)), inline([]byte("data"))), request(opNop)),
			slices.Concat(request(opRead, remote(0x10, keyOf(0x21)), data), request(opMaskedCompareSwap, remote(ramBase, keyOf(0x20)), long(1, 2, 3, 4), data)),
			slices.Concat(request(opFastRegister, words(0xf<<27, keyOf(0x22)), long(ramBase, 0, 1), words(0, 12, 0, 0)), request(opLocalInvalidate, words(0, 0, keyOf(0x22), 0), long(0, 0))),
			request(opBind, words(1<<30, 1<<31, keyOf(0x23), keyOf(0x21)), long(0x10, 4)),
			slices.Concat(request(opSend, address, data), request(opLargeSend, address, padded(append(words(48<<16|44), make([]byte, 44)...)), data)),
			request(opSend, inline(words(2<<16|2, 72<<16|1, 0x64<<24|0xffff, 1, 0, 0x80010000, 1)), sge(ramBase, 256, reservedLKey), inline(words(0))),
		} {
			f.Add(service, ring, receive, uint32(1), uint64(2<<24|1<<28))
		}
	}
	f.Fuzz(func(t *testing.T, service uint8, sends, receives []byte, posted uint32, cqRecords uint64) {
		a, b := fuzzedPair(t, service)
		a.connect(b)
		b.connect(a)
		copy(a.sends, sends)
		copy(b.receives, receives)
		be.PutUint32(b.record, posted)
		be.PutUint64(a.cq.record, cqRecords)
		be.PutUint64(b.cq.record, cqRecords)
		a.ring()
		a.g.settle()
		for _, q := range []*queuePair{a, b} {
			q.g.try(cmd2ERR, q.args(0, nil))
			q.ring()
		}
		wantAllFreed(a, b)
	})
}

// FuzzQueueContexts changes bytes of the mailboxes of a driver that is otherwise right. Each change is three
// bytes of the input: which command, where in its mailbox, and the value.
func FuzzQueueContexts(f *testing.F) {
	for service := range uint8(len(fuzzedServices)) {
		f.Add(service, []byte{})
		f.Add(service, []byte{4, 0xb4, 1, 4, 0xb7, reservedSRQs + 1, 7, 3, 0xff, 7, 2, 0xff})
	}
	f.Fuzz(func(t *testing.T, service uint8, changes []byte) {
		a, b := fuzzedPair(t, service)
		b.connect(a)
		g, ready := a.g, a.readyContext(b)
		page, mtt := g.allocTranslated(pageSize)
		steps := []struct {
			op opcode
			args
		}{
			{cmdSW2HWMPT, args{mailbox: regionEntry(0x24, permAll, 0, pageSize, mtt), modifier: 0x24}},
			{cmdSW2HWCQ, args{mailbox: cqContext(8, mtt, page), modifier: a.cq.number + 1}},
			{cmdSW2HWSRQ, args{mailbox: srqContext(reservedSRQs+2, noXRCD, 0, mtt, page), modifier: reservedSRQs + 2}},
			{cmdModifyCQ, args{mailbox: cqContext(16, mtt, page), modifier: a.cq.number}},
			{cmdRST2INIT, a.args(0, a.context)}, {cmdINIT2RTR, a.args(0, ready)}, {cmdRTR2RTS, a.args(0, ready)}, {cmdRTS2RTS, a.args(0, ready)},
			{cmdRTS2SQD, a.args(0, ready)}, {cmdSQD2SQD, a.args(0, ready)}, {cmdSQD2RTS, a.args(0, ready)}, {cmdQueryQP, a.args(0, nil)},
			{cmdHW2SWMPT, args{modifier: 0x24}}, {cmdSyncTPT, args{}}, {cmd2RST, a.args(0, nil)},
			{cmdHW2SWSRQ, args{modifier: reservedSRQs + 2}}, {cmdHW2SWCQ, args{modifier: a.cq.number + 1}},
		}
		for ; len(changes) >= 3; changes = changes[3:] {
			mailbox := steps[int(changes[0])%len(steps)].mailbox
			if int(changes[1]) < len(mailbox) {
				mailbox[changes[1]] = changes[2]
			}
		}
		for _, step := range steps {
			g.try(step.op, step.args)
			a.receive(64)
			b.receive(64)
			a.post(opSend, sge(0, 64, keyOf(0x24)))
			b.post(opSend, inline([]byte("data")))
			g.settle()
		}
		wantAllFreed(a, b)
	})
}
