package verbs_test

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/softib/softib/verbs"
)

func TestSendAndWriteOnRCAndUC(t *testing.T) {
	each(t, func(t *testing.T, f *fabric) {
		for _, kind := range []verbs.QPType{verbs.RC, verbs.UC} {
			a, b := newPair(t, f, verbs.QPConfig{Type: kind, SendSGEs: 2, ReceiveSGEs: 2, Inline: 100})
			b.ok(b.qp.PostReceive(verbs.ReceiveRequest{ID: 7, SGEs: []verbs.SGE{b.mr.SGE(20000, 3), b.mr.SGE(0, 10000)}}))
			sent := a.do(verbs.SendRequest{ID: 1, Op: verbs.OpSendImmediate, Immediate: 0x01020304, SGEs: []verbs.SGE{a.mr.SGE(9000, 5000), a.mr.SGE(0, 4000)}})
			equal(t, "send", sent, verbs.Completion{ID: 1, QP: a.qp.Number(), Op: verbs.OpSend, Bytes: 9000})
			got := b.succeed()
			equal(t, "receive", [...]any{got.ID, got.Op, got.Bytes, got.Flags, got.Immediate, got.Port},
				[...]any{uint64(7), verbs.OpReceive, 9000, verbs.HasImmediate, uint32(0x01020304), 1})
			sameBytes(t, "message", slices.Concat(b.buf[20000:20003], b.buf[:8997]), slices.Concat(a.buf[9000:14000], a.buf[:4000]))

			inline := noise(100)
			want := slices.Clone(inline)
			b.ok(b.qp.PostReceive(verbs.ReceiveRequest{ID: 8}))
			a.ok(a.qp.PostSend(verbs.SendRequest{Op: verbs.OpWriteImmediate, Immediate: 9, Inline: inline, Remote: b.mr.Remote(30000)}))
			clear(inline)
			equal(t, "write", a.succeed().Op, verbs.OpWrite)
			got = b.succeed()
			equal(t, "receive of a write", [...]any{got.Op, got.Bytes, got.Immediate}, [...]any{verbs.OpReceiveWrite, 100, uint32(9)})
			sameBytes(t, "inline write", b.buf[30000:30100], want)
		}
	})
}

func TestReadFlushAtomicWriteAndNop(t *testing.T) {
	each(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		a.ok(a.qp.PostSend(
			verbs.SendRequest{ID: 0, Op: verbs.OpRead, SGEs: a.sges(0, 10*page), Remote: b.mr.Remote(page)},
			verbs.SendRequest{ID: 1, Op: verbs.OpNop},
			verbs.SendRequest{ID: 2, Op: verbs.OpAtomicWrite, Inline: []byte("8 bytes!"), Remote: b.mr.Remote(8)},
			verbs.SendRequest{ID: 3, Op: verbs.OpFlush, FlushLength: 64, Remote: b.mr.Remote(0)},
		))
		for i, op := range []verbs.Opcode{verbs.OpRead, verbs.OpNop, verbs.OpAtomicWrite, verbs.OpFlush} {
			c := a.succeed()
			equal(t, "completion", [...]any{c.ID, c.Op}, [...]any{uint64(i), op})
		}
		sameBytes(t, "read", a.buf[:10*page], b.buf[page:11*page])
		equal(t, "atomic write", string(b.buf[8:16]), "8 bytes!")
		wantError(t, a.try(verbs.SendRequest{Op: verbs.OpFlush, FlushLength: 17 * page, Remote: b.mr.Remote(0)}), verbs.RemoteAccessError, "past")
	})
}

func TestNopSendsNothingOnAnyTransport(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		for _, kind := range []verbs.QPType{verbs.RC, verbs.UC, verbs.UD} {
			a, b := newPair(t, f, verbs.QPConfig{Type: kind})
			b.receive(1, 0, 100)
			equal(t, "opcode", a.do(verbs.SendRequest{Op: verbs.OpNop}).Op, verbs.OpNop)
			equal(t, "next PSN", must(a.qp.Query()).SendPSN, a.own.PSN)
			b.idle()
		}
	})
}

// addFields adds bit by bit, as the masked fetch-and-add is defined.
func addFields(x, y, boundaries uint64) (sum uint64) {
	var carry uint64
	for bit := range 64 {
		total := x>>bit&1 + y>>bit&1 + carry
		sum, carry = sum|total&1<<bit, total>>1&^(boundaries>>bit)
	}
	return sum
}

func TestAtomicsAgainstAModel(t *testing.T) {
	both(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		random := rand.New(rand.NewPCG(1, 2))
		sparse := func() uint64 { return random.Uint64() & random.Uint64() & random.Uint64() }
		word := binary.NativeEndian.Uint64(b.buf[64:])
		for range 400 {
			op := verbs.OpCompareSwap + verbs.Opcode(random.IntN(4))
			v := verbs.Atomic{Compare: word, Swap: random.Uint64(), CompareMask: sparse(), SwapMask: random.Uint64(), Add: random.Uint64(), Boundaries: sparse()}
			v.Compare ^= [...]uint64{0, 1 << random.IntN(64), ^v.CompareMask, sparse()}[random.IntN(4)]
			want := word
			switch {
			case op == verbs.OpCompareSwap && word == v.Compare:
				want = v.Swap
			case op == verbs.OpMaskedCompareSwap && (word^v.Compare)&v.CompareMask == 0:
				want = word&^v.SwapMask | v.Swap&v.SwapMask
			case op == verbs.OpFetchAdd:
				want = word + v.Add
			case op == verbs.OpMaskedFetchAdd:
				want = addFields(word, v.Add, v.Boundaries)
			}
			c := a.do(verbs.SendRequest{Op: op, Atomic: v, SGEs: a.sges(0, 8), Remote: b.mr.Remote(64)})
			got := [...]any{c.Op, binary.NativeEndian.Uint64(a.buf), binary.NativeEndian.Uint64(b.buf[64:])}
			if got != [...]any{op, word, want} {
				t.Fatalf("%v with %x on %x: got %x, want it to leave %x", op, v, word, got, want)
			}
			word = want
		}
		masked := verbs.SendRequest{Op: verbs.OpMaskedFetchAdd, SGEs: a.sges(0, 8), Remote: b.mr.Remote(4)}
		wantError(t, a.try(masked), verbs.RemoteInvalidRequest, "not a multiple of 8")
		reconnect(a, b)
		masked.Remote = must(b.pd.Register(b.buf, verbs.LocalWrite|verbs.RemoteWrite)).Remote(0)
		wantError(t, a.try(masked), verbs.RemoteAccessError, "lacks REMOTE_ATOMIC")
	})
}

func datagramTo(from, to *side, text string) verbs.SendRequest {
	ah := must(from.pd.CreateAH(to.own.Address(1)))
	return verbs.SendRequest{Inline: []byte(text), To: verbs.Destination{AH: ah, QPN: to.own.QPN, QKey: to.own.QKey}}
}

func TestDatagramsAndQKeys(t *testing.T) {
	each(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{Type: verbs.UD})
		b.receive(1, 0, 100)
		b.receive(2, 0, 100)
		wr := datagramTo(a, b, "wrong")
		wr.To.QKey++
		a.do(wr)
		b.idle()
		equal(t, "Q_Key violations", must(b.device.Port(1)).QKeyViolations, 1)

		a.do(datagramTo(a, b, "right"))
		c := b.succeed()
		equal(t, "datagram", [...]any{c.ID, c.Bytes, c.SourceQP, c.SourceLID}, [...]any{uint64(1), verbs.GRHSize + 5, a.own.QPN, a.own.LID})
		equal(t, "has a GRH", c.Flags&verbs.HasGRH != 0, a.own.LID == 0)
		equal(t, "text", string(b.buf[verbs.GRHSize:][:5]), "right")

		wr.To.QKey = 1 << 31 // stands for the sender's own
		a.do(wr)
		equal(t, "with the high bit", b.succeed().ID, 2)

		a.ok(wr.To.AH.Close())
		wantError(t, a.try(wr), verbs.LocalOperationError, "address handle")
		equal(t, "state", a.state(), verbs.StateSQE)
		a.ok(a.qp.Modify(verbs.QPAttr{State: verbs.StateRTS}, verbs.AttrState))
		a.do(datagramTo(a, b, "again"))
	})
}

func TestMulticast(t *testing.T) {
	each(t, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{Type: verbs.UD})
		c := newSide(t, f, "node3", verbs.QPConfig{Type: verbs.UD})
		var group *verbs.Group
		for _, s := range []*side{b, c, a} {
			group = must(s.device.Join(f.Ctx, 0, netip.MustParseAddr("239.1.2.3")))
			s.receive(1, 0, 100)
			s.receive(2, 0, 100)
		}
		for _, s := range []*side{b, b, c} {
			s.ok(s.qp.Attach(group.Address))
		}
		wr := verbs.SendRequest{Inline: []byte("all"), To: verbs.Destination{AH: must(a.pd.CreateAH(group.Address)), QPN: verbs.MulticastQPN, QKey: group.QKey}}
		a.do(wr)
		for _, s := range []*side{b, c} {
			equal(t, "flags", s.succeed().Flags, verbs.HasGRH)
			equal(t, "text", string(s.buf[verbs.GRHSize:][:3]), "all")
			s.idle()
		}
		wantError(t, b.qp.Close(), syscall.EBUSY, "still attached")
		b.ok(b.qp.Detach(group.Address))
		wantError(t, b.qp.Detach(group.Address), syscall.EINVAL, "not attached")
		a.do(wr)
		c.succeed()
		b.idle()
		a.ok(group.Close())
		wantError(t, errorOf(a.device.Join(f.Ctx, 0, netip.MustParseAddr("127.77.0.1"))), syscall.EINVAL, "not a multicast address")
	})
}
