package session

import (
	"sync/atomic"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/lateness"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/sched"
)

// idlePolls is how many turns a slot stays watched with no call, so that a loop that never sleeps polls only callers.
const idlePolls = 4096

// callSlot is struct softib_call_slot. The program can write all of it, so nothing read from here is trusted.
type callSlot struct {
	state    atomic.Uint32
	cpu      uint32
	frame    linux.Address
	length   uint32
	leaveCPU uint32
	stack    span
	request  request
	payload  [frameBytes]byte
	reply    reply
	stored   [callBytes]byte
}

// The bits of a slot's state.
const (
	slotWatched = 1 << iota
	slotAsked
	slotAsleep
	slotAnswered
	slotSending
)

// callMemory is struct softib_calls.
type callMemory struct {
	slots     [maxChannels]callSlot
	shimSleep shimSleep
}

// channel carries one call at a time. Its socket always serves. After a call its slot
// does too, until the loop next sleeps, and then a call takes no message and no wake-up.
type channel struct {
	session *session
	socket  int
	slot    *callSlot
	closed  bool
	active  bool // as a loop.Source
	idle    int
	bySlot  bool // the call in progress came that way
	stats   sched.CallStats
	closing *lateness.Grace // holds back the reply to opClosing
}

func (p *session) openChannel(socket int, number uint64) {
	number %= maxChannels
	if earlier := p.numbered[number]; earlier != nil {
		earlier.close()
	}
	ch := &channel{session: p, socket: socket, slot: &p.shared.slots[number]}
	p.numbered[number] = ch
	ch.stats.AskToLeave = func(cpu int) { ch.slot.leaveCPU = uint32(cpu + 1) }
	ch.slot.state.Store(0)
	p.channels.add(socket, ch.serve, func() {
		ch.slot.state.And(^uint32(slotWatched))
		ch.deactivate()
		ch.closing.Cancel()
		ch.closed = true
	})
}

func (ch *channel) close() {
	if !ch.closed {
		ch.session.channels.close(ch.socket)
	}
}

// serve handles one request, and reports whether the channel is still good.
func (ch *channel) serve(m *message) bool {
	server := ch.session.server
	cpu := int(ch.slot.cpu)
	ch.idle = 0
	if !ch.active {
		ch.active = true
		ch.slot.state.Store(slotWatched)
		server.Poller.Activate(ch)
	}
	began := server.Poller.Now()
	server.Scheduler.BeginCall(began)
	server.Lateness.CountCall(&ch.session.program.Program)
	good := server.call.serve(ch, m)
	if !ch.closed { // else the slot may be unmapped
		server.Scheduler.Called(&ch.stats, cpu, began, server.Poller.ReadClock())
	}
	return good
}

// Poll is that of a loop.Source.
func (ch *channel) Poll() bool {
	if ch.slot.state.Load()&slotAsked == 0 || ch.bySlot {
		ch.idle++
		if ch.idle > idlePolls && ch.Rest() {
			ch.deactivate()
		}
		return false
	}
	m := &ch.session.server.message
	m.request, m.fdsTruncated = ch.slot.request, false
	m.payload = m.space[:copy(m.space[:], ch.slot.payload[:min(ch.slot.length, callBytes)])]
	ch.bySlot = true
	if !ch.serve(m) {
		ch.close()
	}
	return true
}

// Rest is that of a loop.Source.
func (ch *channel) Rest() bool {
	state := ch.slot.state.And(^uint32(slotWatched))
	ch.active = state&slotAsked != 0 && !ch.bySlot
	if ch.active {
		ch.slot.state.Or(slotWatched)
	}
	return !ch.active
}

func (ch *channel) deactivate() {
	ch.active = false
	ch.session.server.Poller.Deactivate(ch)
}

// answer reports whether the reply is on its way.
func (ch *channel) answer(r *reply, stored []byte, fds []int) bool {
	if slot := ch.slot; ch.bySlot {
		ch.bySlot = false
		if len(fds) == 0 && len(stored) <= callBytes && r.storesWithin(slot.frame) {
			slot.reply = *r
			copy(slot.stored[:], stored)
			if slot.state.CompareAndSwap(slotWatched|slotAsked, slotWatched|slotAnswered) {
				return true
			}
		}
		// A caller that still spins goes on until the message is there, and so does not sleep for it.
		slot.state.Store(slot.state.Load()&slotWatched | slotSending)
		defer slot.state.And(^uint32(slotSending))
	}
	return send(ch.socket, abi.Bytes(r), stored, fds) == nil
}

// storesWithin reports whether all output is for the caller's stack frame, where the shim can store with no risk of a fault.
func (r *reply) storesWithin(frame linux.Address) bool {
	for _, store := range r.stores[:r.storeCount] {
		offset := uint64(store.address - frame)
		if offset > frameBytes || offset+store.length > frameBytes {
			return false
		}
	}
	return true
}
