package transport

import (
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
)

// outgoing builds a train. Payload that cannot be used where it lies is read
// into a staging buffer, all of it by one batch, before anything is sent: so a
// fault at the source never reaches the peer.
type outgoing struct {
	bursts []wire.Burst
	owners [trainBursts]int // each burst's request or read resource
	stage  []byte
	used   int
	reads  memory.Batch
}

func (o *outgoing) begin() {
	if o.stage == nil {
		o.stage, o.bursts = make([]byte, trainBytes), make([]wire.Burst, 0, trainBursts)
	}
	o.bursts, o.used = o.bursts[:0], 0
}

// full reports whether another packet might not fit.
func (o *outgoing) full() bool {
	return len(o.bursts) == trainBursts || o.used > trainBytes-wire.MTU4096.Bytes()
}

// fit returns how many of the bytes that remain of a message can go now.
func (o *outgoing) fit(remaining int, mtu wire.MTU) int {
	if room := trainBytes - o.used; remaining > room {
		return room &^ (mtu.Bytes() - 1)
	}
	return remaining
}

// add appends an empty burst.
func (o *outgoing) add(owner int) *wire.Burst {
	n := len(o.bursts)
	o.bursts, o.owners[n] = o.bursts[:n+1], owner
	o.bursts[n] = wire.Burst{}
	return &o.bursts[n]
}

// carry makes the bytes of spans the payload of the last burst.
func (o *outgoing) carry(spans []memory.Span, length int) {
	last := len(o.bursts) - 1
	payload := o.reads.View(spans, last)
	if payload == nil {
		payload = o.stage[o.used:][:length]
		o.reads.Add(spans, payload, last)
	}
	o.bursts[last].Payload = payload
	o.used += length
}

// load reads the payloads. On a fault it returns the burst that met it, and drops that one and those after.
func (o *outgoing) load() (psn wire.PSN, owner int, err error) {
	failed, err := o.reads.Read()
	if err == nil {
		return 0, 0, nil
	}
	psn, o.bursts = o.bursts[failed].PSN, o.bursts[:failed]
	return psn, o.owners[failed], err
}

// place returns the flags of the part of a message that starts at offset.
func place(offset, length, total int) (f wire.Flags) {
	if offset == 0 {
		f |= wire.First
	}
	if offset+length == total {
		f |= wire.Last
	}
	return f
}
