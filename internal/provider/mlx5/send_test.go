package mlx5

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const inline = mellanox.WQEInline

func TestARequestIsReadWhereverItStarts(t *testing.T) {
	p := newProgram(t, wire.RC)
	header := slices.Repeat([]uint32{0x01020304}, 27)
	write := request(writeCode, slices.Concat([]uint32{1, 2, 0x77, 0, inline | 108}, header, []uint32{500, 0x55, 3, 4})...)
	for block := 0; block < 1<<16+sendBlocks; { // three blocks at a time, until the count has wrapped too
		want := work.SendRequest{
			WRID: mellanox.RequestID(uint32(uint16(block)), writeCode), Opcode: work.Write, Flags: work.InlineHeader,
			RemoteAddr: 1<<32 | 2, RKey: 0x77, Inline: words(header...), SGEs: []work.SGE{{Addr: 3<<32 | 4, Length: 500, Key: 0x55}},
		}
		block = p.write(block, write)
		p.post(block)
		if got := p.sends(); len(got) != 1 || !reflect.DeepEqual(got[0], want) {
			t.Fatalf("the request that ends at block %d is\n%+v, want\n%+v", block, got, want)
		}
	}
}

func TestMalformedRequestsAreExplained(t *testing.T) {
	for want, bad := range map[string][]byte{
		"of opcode 0xe and":        request(0x0e),
		"and 0 bytes":              words(sendCode, 0),
		"and 1040 bytes":           words(sendCode, 65),
		"and 80 bytes":             words(sendCode, 5), // only one block is posted
		"ends before the segments": request(readCode),
		"13 bytes runs past":       request(sendCode, inline|13),
		"inline data after":        request(sendCode, 8, 0, 0, 0, inline|1),
	} {
		p := newProgram(t, wire.RC)
		p.post(p.write(0, bad))
		if got := p.sends(); len(got) != 1 || !strings.Contains(got[0].Malformed, want) {
			t.Errorf("got %+v, want one request that is malformed with %q", got, want)
		}
	}
}

func TestAnAddressIsCompactOrLong(t *testing.T) {
	const qkey, qpn, levelAndLID, long = 0x1234, 0x56, 3<<24 | 9, 1 << 31
	p := newProgram(t, wire.UD)
	block := p.write(0, request(sendCode, qkey, 0, qpn, levelAndLID, inline|4, 7))
	p.post(p.write(block, request(sendCode, qkey, 0, long|qpn, levelAndLID, 0, 0, 0, 0, 0, 0, 0, 0, inline|4, 7)))
	got := p.sends()
	if len(got) != 2 || got[0].To != got[1].To {
		t.Fatalf("got %+v, want two requests to one address", got)
	}
	for _, wr := range got {
		if wr.To.QP != qpn || wr.To.QKey != qkey || !slices.Equal(wr.Inline, words(7)) || wr.Malformed != "" {
			t.Errorf("got %+v", wr)
		}
	}
}

func TestARecordFromBeforeAResetPostsNothing(t *testing.T) {
	p := newProgram(t, wire.RC)
	p.post(p.write(0, request(sendCode)))
	if err := p.qp.Modify(&adapter.QPAttr{State: adapter.Reset}, adapter.AttrState); err != nil {
		t.Fatal(err)
	}
	p.toInit(p.qp)
	p.ring(p.addQP(wire.RC, qpRecords+64))
	p.PollDoorbells()
	if got := p.sends(); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}

// addIdleQPs fills pages with records, as the provider does.
func (p *program) addIdleQPs(pages uint64) (last *adapter.QP) {
	for record := uint64(64); record < pages*recordPageSize; record += 64 {
		last = p.addQP(wire.RC, qpRecords+record)
	}
	return last
}

func TestTheNamedQueueIsServedFirstAndAnOverwrittenStoreSoonAfter(t *testing.T) {
	p := newProgram(t, wire.RC)
	overwritten := p.addIdleQPs(10)
	p.write(0, request(sendCode))
	for _, qp := range []*adapter.QP{overwritten, p.qp} {
		p.setPosted(qp, 1)
		p.ring(qp)
	}
	p.read = 0
	p.loop.Advance(10 * time.Microsecond) // one tick of the timer
	if p.read != 4 || p.qp.SendQueue.Pending() != 1 {
		t.Errorf("%d bytes were read, and the named queue has %d requests; want its record alone, and 1", p.read, p.qp.SendQueue.Pending())
	}
	p.loop.Advance(16 * time.Microsecond)
	if overwritten.SendQueue.Pending() != 1 {
		t.Error("the request whose store was overwritten was not found")
	}
}

// The values of max_inline_data are those of the provider, for requests of 320 bytes.
func TestTheSizeOfARequestIsWorkedOutFromItsInlineData(t *testing.T) {
	for service, sizes := range map[wire.Service][]int{wire.RC: {300, 284, 268, 124}, wire.XRC: {284, 268, 252, 108}, wire.UD: {252}} {
		for _, size := range sizes {
			if got := sendSizeOf(service, size); got != 320 {
				t.Errorf("%v with %d bytes inline has requests of %d bytes, want 320", service, size, got)
			}
		}
	}
}
