package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"flag"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// The packet and its CRCs are a known answer: softib did not compute them.
func TestInfiniBandCRCs(t *testing.T) {
	frame, _ := hex.DecodeString("7012375c000e17d2" + "0a2024870087b1b3000dec2a" + "01710a1c015d400238f27a050000000e" +
		"bb884d85fd5cfba4728bc0690ed40000" + "9625b75a" + "45fa")
	var p Packet
	vl, err := p.ParseInfiniBand(frame)
	if err != nil {
		t.Fatal(err)
	}
	if b := p.Burst; vl != 7 || b.Op != Write || b.PSN != 0x0dec2a || b.RKey != 0x38f27a05 || len(b.Payload) != 14 {
		t.Errorf("parsed VL %d and %+v", vl, b)
	}
	if again := p.Headers.AppendInfiniBand(nil, &p.Burst, vl); !bytes.Equal(again, frame) {
		t.Errorf("encodes as\n%x, want\n%x", again, frame)
	}
}

func noise(seed uint64, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data) // it cannot fail
	return data
}

func TestVCRCOfEveryLength(t *testing.T) {
	data := noise(1, MaxFrameLen)
	want := uint16(0xffff)
	for n, b := range data {
		for bit := range 8 {
			want = want>>1 ^ vcrcPolynomial*((want^uint16(b>>bit))&1)
		}
		if got := vcrc(data[:n+1]); got != ^want || portableVCRC(data[:n+1]) != got {
			t.Fatalf("%d bytes: %#x, and bit by bit %#x", n+1, got, ^want)
		}
	}
}

func address(text string) GID { return netip.MustParseAddr(text).As16() }

var routes = []Route{
	{SLID: 3, DLID: 9, SL: 5},
	{SLID: 3, DLID: 0xc001, Global: true, GRH: GRH{SGID: address("fe80::1"), DGID: address("ff12::2"), FlowLabel: 0x12345, TrafficClass: 7, HopLimit: 1}},
	{Global: true, IP: true, GRH: GRH{SGID: address("192.0.2.1"), DGID: address("192.0.2.2"), TrafficClass: 8, HopLimit: 64}},
	{Global: true, IP: true, GRH: GRH{SGID: address("2001:db8::1"), DGID: address("2001:db8::2"), FlowLabel: 9, HopLimit: 64}},
}

// burstOf returns a burst that ends in a packet with the opcode, and has only the fields that packets carry.
func burstOf(code Opcode, mtu MTU, fullPackets, tail int, seed uint64) Burst {
	m, random := decodedOpcodes[code], rand.New(rand.NewPCG(seed, 0))
	b := Burst{Op: m.op, Flags: m.flags | Flags(random.Uint32())&(AckRequest|Solicited), PSN: PSN(random.Uint32() & mask24)}
	switch {
	case m.op == AtomicWrite:
		b.Payload = noise(seed, 8)
	case !carriesPayload(m.op):
	case m.flags&Only == Only:
		b.Payload = noise(seed, tail%(mtu.Bytes()+1))
	case m.flags&Last != 0:
		b.Payload, b.Flags = noise(seed, fullPackets*mtu.Bytes()+1+tail%mtu.Bytes()), b.Flags|bitIf(fullPackets > 0, First)
	default:
		b.Payload = noise(seed, (1+fullPackets)*mtu.Bytes())
	}
	extended := fields(noise(seed+1, 64))
	extended.readExtensions(&b)
	return b
}

func drawTrain(t *rapid.T) *Train {
	first := decodedOpcodes[rapid.SampledFrom(Opcodes()).Draw(t, "first opcode")]
	train := &Train{
		Route: rapid.SampledFrom(routes).Draw(t, "route"), Service: first.service, MTU: MTU(rapid.IntRange(1, 5).Draw(t, "MTU")),
		PKey: PKey(rapid.Uint16().Draw(t, "P_Key")), Migrated: rapid.Bool().Draw(t, "migrated"), DestQP: QPN(rapid.Uint32Max(mask24).Draw(t, "QP")),
	}
	if train.Service == UD {
		train.SrcQP, train.QKey = 0x123456, 0x89abcdef
	}
	if train.Service == DC {
		train.SrcQP, train.DC = 0x123456, DCETH{Key: 0x0102030405060708, Initiator: 0x89abcdef, Target: 0xfedcba98, Timeout: 21, RetryCount: 5}
	}
	alike := slices.DeleteFunc(Opcodes(), func(code Opcode) bool {
		return decodedOpcodes[code].service != first.service || decodedOpcodes[code].op.IsResponse() != first.op.IsResponse()
	})
	for _, code := range rapid.SliceOfN(rapid.SampledFrom(alike), 1, 5).Draw(t, "opcodes") {
		train.Bursts = append(train.Bursts, burstOf(code, train.MTU,
			rapid.IntRange(0, 3).Draw(t, "full packets"), rapid.IntRange(0, 4096).Draw(t, "tail"), rapid.Uint64().Draw(t, "seed")))
	}
	return train
}

func encode(t *Train, p *Burst) []byte {
	if t.IP {
		return t.AppendRoCE(nil, p, Envelope{SourcePort: 0xc123, ID: 0x4567})
	}
	return t.AppendInfiniBand(nil, p, 2)
}

func frames(t *Train) (all [][]byte) {
	for p := range t.Packets() {
		all = append(all, encode(t, &p))
	}
	return all
}

func parse(frame []byte, ip bool) (p Packet, err error) {
	if ip {
		_, err = p.ParseRoCE(frame)
	} else {
		_, err = p.ParseInfiniBand(frame)
	}
	return p, err
}

func TestSizeCountsTheRealPackets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		train := drawTrain(t)
		var got Size
		for p := range train.Packets() {
			got.Packets++
			got.Octets += uint64(len(train.AppendInfiniBand(nil, &p, 0)) - vcrcLen)
			got.Largest = max(got.Largest, len(p.Payload))
		}
		if want := train.Size(); got != want {
			t.Fatalf("the packets amount to %+v, and Size says %+v", got, want)
		}
	})
}

func TestPacketsJoinIntoTheirTrain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		train := drawTrain(t)
		var joined []*Train
		j := Joiner{Deliver: func(t *Train) { joined = append(joined, t.With(t.Bursts...)) }}
		for _, frame := range frames(train) {
			p, err := parse(frame, train.IP)
			if err != nil {
				t.Fatal(err)
			}
			j.Add(&p)
		}
		j.Flush()
		if len(joined) != 1 || joined[0].MTU > train.MTU {
			t.Fatalf("got %d trains, the first with MTU %d", len(joined), joined[0].MTU.Bytes())
		}
		if !slices.EqualFunc(frames(joined[0]), frames(train), bytes.Equal) || len(joined[0].Bursts) > len(train.Bursts) {
			t.Fatalf("joined as\n%+v, want\n%+v", joined[0], train)
		}
	})
}

// However packets follow each other, the trains stand for just those packets.
func TestJoiningLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sent, got [][]byte
		j := Joiner{Deliver: func(t *Train) { got = append(got, frames(t)...) }}
		for psn := range PSN(rapid.IntRange(1, 150).Draw(t, "packets")) {
			p := Packet{Headers: Train{Route: routes[0], DestQP: QPN(rapid.SampledFrom([]int{2, 2, 2, 2, 3}).Draw(t, "QP"))}}
			p.Burst = Burst{
				Op: Send, PSN: psn, Flags: rapid.SampledFrom([]Flags{0, 0, 0, First, Last, Only, AckRequest}).Draw(t, "flags"),
				Payload: noise(uint64(psn), rapid.SampledFrom([]int{4096, 4096, 4096, 256, 256, 100, 0}).Draw(t, "length")),
			}
			sent = append(sent, encode(&p.Headers, &p.Burst))
			j.Add(&p)
		}
		j.Flush()
		if !slices.EqualFunc(got, sent, bytes.Equal) {
			t.Fatalf("%d packets came out as %d others", len(sent), len(got))
		}
	})
}

// A flow remembers sums from packet to packet, and moves payloads into the joiner.
func TestFlowAgreesWithWholePackets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		train := drawTrain(t)
		train.Route = rapid.SampledFrom(routes[2:]).Draw(t, "IP route")
		out := Flow{GRH: &train.GRH, SourcePort: 0xc123}
		in := out
		var got [][]byte
		j := Joiner{Deliver: func(t *Train) { got = append(got, frames(t)...) }}
		for b := range train.Packets() {
			id, likelyID := rapid.Uint16().Draw(t, "identification"), rapid.Uint16().Draw(t, "guess")
			datagram := out.Append(noise(1, MaxFrameLen)[:0], train, &b, id)
			var p Packet
			if _, err := p.ParseRoCE(append(train.GRH.appendEnvelope(nil, Envelope{out.SourcePort, id}, len(datagram)), datagram...)); err != nil {
				t.Fatalf("as a whole packet: %v", err)
			}
			if err := in.Parse(&p, datagram, likelyID, j.Room()); err != nil {
				t.Fatalf("from a socket: %v", err)
			}
			clear(datagram)
			if rapid.Bool().Draw(t, "flush") {
				j.Flush()
			}
			j.Add(&p)
		}
		j.Flush()
		if !slices.EqualFunc(got, frames(train), bytes.Equal) {
			t.Fatalf("other packets came out")
		}
	})
}

func TestEveryFlippedBitIsCaught(t *testing.T) {
	b := burstOf(WriteOnlyImmediate, MTU256, 0, 21, 1)
	for _, route := range routes {
		train := Train{Route: route, MTU: MTU256, DestQP: 5}
		frame := encode(&train, &b)
		transport := len(frame) - train.TransportLen(&b)
		for bit := range 8 * len(frame) {
			if at := bit / 8; route.IP && (at < transport || at == transport+4) {
				continue // the ICRC leaves out what routers change
			}
			broken := slices.Clone(frame)
			broken[bit/8] ^= 1 << (bit % 8)
			if _, err := parse(broken, route.IP); !errors.Is(err, ErrICRC) && !errors.Is(err, errVCRC) {
				t.Fatalf("route %+v, bit %d: %v", route, bit, err)
			}
			if route.IP && !errors.Is(new(Packet).parseDatagram(broken[transport:], &route.GRH, 0xc123), ErrICRC) {
				t.Fatalf("route %+v, bit %d: passed as a datagram", route, bit)
			}
		}
	}
}

func TestCodecAllocatesNothing(t *testing.T) {
	train := Train{Route: routes[2], MTU: MTU4096, Bursts: []Burst{burstOf(WriteLast, MTU4096, 3, 100, 1)}}
	buf, j := make([]byte, 0, MaxFrameLen), Joiner{Deliver: func(*Train) {}}
	var parsed Packet
	if n := testing.AllocsPerRun(10, func() {
		for p := range train.Packets() {
			train.AppendInfiniBand(buf, &p, 0)
			if err := parsed.parseDatagram(train.AppendDatagram(buf, &p, Envelope{ID: 3}), &train.GRH, 0); err != nil {
				t.Fatal(err)
			}
			j.Add(&parsed)
		}
		j.Flush()
	}); n != 0 {
		t.Errorf("%v allocations a train", n)
	}
}

// FuzzPacket mends the ICRC too, or the fuzzer would never get past it.
func FuzzPacket(f *testing.F) {
	for i, code := range Opcodes() {
		train, b := Train{Route: routes[i%len(routes)], Service: decodedOpcodes[code].service}, burstOf(code, MTU256, 0, i, 1)
		f.Add(train.AppendDatagram(nil, &b, Envelope{}))
		f.Add(train.appendTransport(nil, &b))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		g := &routes[2].GRH
		var p, again Packet
		_ = p.parseDatagram(data, g, 0)
		if len(data) < BTHLen || len(data)%4 != 0 {
			return
		}
		if p.parseDatagram(binary.LittleEndian.AppendUint32(slices.Clip(data), icrc(envelopeCRC(g.appendEnvelope(nil, Envelope{}, len(data)+ICRCLen)), data)), g, 0) != nil {
			return
		}
		if err := again.parseDatagram(p.Headers.AppendDatagram(nil, &p.Burst, Envelope{}), g, 0); err != nil || !cmp.Equal(p, again) {
			t.Fatalf("encoded and parsed again: %v\n%s", err, cmp.Diff(p, again))
		}
		j := Joiner{Deliver: func(train *Train) {
			if size := train.Size(); size.Packets != 1 {
				t.Fatalf("one packet became %d", size.Packets)
			}
		}}
		j.Add(&p)
		j.Flush()
	})
}

func BenchmarkPacket(b *testing.B) {
	train, p := Train{Route: routes[2]}, burstOf(WriteMiddle, MTU4096, 0, 0, 1)
	buf, datagram := make([]byte, 0, MaxFrameLen), train.AppendDatagram(nil, &p, Envelope{ID: 9})
	var parsed Packet
	for name, step := range map[string]func(){
		"InfiniBand": func() { train.AppendInfiniBand(buf, &p, 0) },
		"datagram":   func() { train.AppendDatagram(buf, &p, Envelope{}) },
		"parse":      func() { _ = parsed.parseDatagram(datagram, &train.GRH, 0) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(p.Payload)))
			for b.Loop() {
				step()
			}
		})
	}
}

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "4791") // the command line still overrides it
	os.Exit(m.Run())
}

// parseDatagram is Flow.Parse for a packet on its own.
func (p *Packet) parseDatagram(data []byte, g *GRH, sourcePort uint16) error {
	flow := Flow{GRH: g, SourcePort: sourcePort}
	return flow.Parse(p, data, 0, nil)
}
