package session

import "github.com/softib/softib/internal/memory"

// notePages takes the shim's word that a function removes pages.
func (p *session) notePages(r *request, function string) {
	loss := memory.Loss{Addr: uint64(r.address), Length: r.length, Serial: r.value, By: function, PrivateOnly: r.op == opDiscarded}
	switch r.op {
	case opUnmapped, opDiscarded:
		p.memory.Lose(loss)
	case opDetached:
		loss.Length = p.memory.SegmentLength(loss.Addr)
		p.memory.Lose(loss)
	case opTrimming:
		p.memory.BeforeTrim()
	case opTrimmed:
		p.memory.AfterTrim()
	}
	p.checkMapped()
}
