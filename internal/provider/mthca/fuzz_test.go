package mthca

import (
	"math/rand/v2"
	"testing"

	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// FuzzMTHCARings gives the records, and then the rings, any contents.
func FuzzMTHCARings(f *testing.F) {
	const records, ringSize = sharedRecord + 8, ringEntries * (minEntry + sendEntry)
	noise := rand.NewChaCha8([32]byte{})
	for i := range 200 {
		contents := make([]byte, records+ringSize)
		noise.Read(contents)
		for index := range uint32(ringEntries) { // chance would never get past the links
			link := contents[records+sendPosition(index-1):]
			be.PutUint32(link, sendPosition(index)|uint32(link[3])&mellanox.WQEOpcodeMask)
			link[7] = link[7]&7 | linked
		}
		f.Add(i%2 == 0, noise.Uint64(), contents)
	}
	f.Fuzz(func(t *testing.T, datagrams bool, doorbell uint64, contents []byte) {
		service := wire.RC
		if datagrams {
			service = wire.UD
		}
		p := newProgram(t, service)
		rings := contents[copy(p.Bytes[:records], contents):]
		copy(p.Bytes[qpBuffer:][:ringSize], rings)
		copy(p.Bytes[sharedBuffer:][:ringSize], rings)
		p.ringDoorbell(mellanox.SendDoorbell, doorbell)
		p.checkSends()
		p.checkReceives(p.qp.ReceiveQueue)
		p.checkReceives(p.srq.Queue)
		p.checkCompletions()
	})
}

func (p *program) checkSends() {
	sends := p.sends()
	if len(sends) > ringEntries {
		p.t.Fatalf("one doorbell gave %d requests", len(sends))
	}
	for i, wr := range sends {
		if uint32(wr.WRID) != sendPosition(uint32(i)) || len(wr.Inline)+len(wr.SGEs)*mellanox.SegmentSize > sendEntry-mellanox.SegmentSize {
			p.t.Fatalf("request %d lies outside its entry: %+v", i, wr)
		}
	}
}

func (p *program) checkReceives(q work.ReceiveQueue) {
	for i := range q.Pending() {
		var wr work.ReceiveRequest
		q.Fetch(&wr)
		if i >= q.Depth() || wr.WRID%minEntry != 0 || wr.WRID >= ringEntries*minEntry || len(wr.SGEs) > 3 {
			p.t.Fatalf("receive %d lies outside its queue: %+v", i, wr)
		}
	}
}

func (p *program) checkCompletions() {
	q := p.cq.Queue
	for range 2 * ringEntries {
		q.Push(&work.Completion{Solicited: true})
		q.Publish()
		p.cq.Notify(true)
		p.ringDoorbell(mellanox.CQDoorbell, 1)
	}
	if n := q.Unpolled(); n != q.Depth() || p.events > 1 {
		p.t.Fatalf("with records that never changed, %d completions are unpolled and there were %d events", n, p.events)
	}
}
