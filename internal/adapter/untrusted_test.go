package adapter

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// exposed is b with one small region open to its peer, a receive posted and a READ outstanding.
// All three lie in the first exposedLen bytes.
type exposed struct {
	*side
	key    wire.Key
	before []byte
}

const exposedLen = 8192

func newExposed(t tester) *exposed {
	r := newRig(t, fabric.Ethernet)
	r.a.create(wire.RC, nil) // before the uplink, which would make their numbers random
	r.b.create(wire.RC, nil)
	r.installUplink(r.b, r.a)
	r.connect(wire.RC)
	r.b.port(1).Tap = func(*wire.Train) {}
	copy(r.b.bytes, bytes.Repeat([]byte{0xa5}, heapSize)) // fill is too slow for a fuzzer
	e := &exposed{side: r.b, before: slices.Clone(r.b.bytes)}
	e.key = must(r.b.pd.RegisterMR(&r.b.heap, base, exposedLen, base, allAccess)).Key()
	e.postReceive(1, e.sge(0, 3000))
	e.post(e.request(work.Read, r.a, 3000))
	return e
}

// fromPeer returns a WRITE that passes every check.
func (e *exposed) fromPeer() *wire.Train {
	t := &wire.Train{MTU: wire.MTU1024, PKey: wire.DefaultPKey, DestQP: e.qp.Num, Bursts: []wire.Burst{{
		Op: wire.Write, Flags: wire.Only, PSN: defaultAttr().ReceivePSN, Addr: base, RKey: e.key, Length: 64, Payload: make([]byte, 64),
	}}}
	e.a.qp.path.route(&t.Route)
	return t
}

func (e *exposed) take(t *wire.Train) { e.loop.Do(func() { e.port(1).Arrive(t) }) }

func TestOnlyTheRightPacketTouchesMemory(t *testing.T) {
	for name, spoil := range map[string]func(*wire.Train, *wire.Burst){
		"":            func(*wire.Train, *wire.Burst) {},
		"source":      func(t *wire.Train, _ *wire.Burst) { t.GRH.SGID[15]++ },
		"destination": func(t *wire.Train, _ *wire.Burst) { t.GRH.DGID[15]++ },
		"P_Key":       func(t *wire.Train, _ *wire.Burst) { t.PKey-- },
		"QP":          func(t *wire.Train, _ *wire.Burst) { t.DestQP++ },
		"transport":   func(t *wire.Train, _ *wire.Burst) { t.Service = wire.UC },
		"later PSN":   func(_ *wire.Train, b *wire.Burst) { b.PSN++ },
		"earlier PSN": func(_ *wire.Train, b *wire.Burst) { b.PSN-- },
		"key":         func(_ *wire.Train, b *wire.Burst) { b.RKey ^= 1 },
		"range":       func(_ *wire.Train, b *wire.Burst) { b.Addr += exposedLen - 63 },
		"length":      func(_ *wire.Train, b *wire.Burst) { b.Length-- },
		"path MTU": func(t *wire.Train, b *wire.Burst) {
			t.MTU, b.Length, b.Payload = wire.MTU2048, 1028, make([]byte, 1028)
		},
	} {
		e := newExposed(t)
		train := e.fromPeer()
		spoil(train, &train.Bursts[0])
		e.take(train)
		if bytes.Equal(e.bytes, e.before) != (name != "") {
			t.Errorf("with a wrong %q, memory changed is %v", name, name != "")
		}
	}
}

// sealed appends the ICRC of a datagram over IPv6 from UDP port 0 between zero addresses.
func sealed(transport []byte) []byte {
	masked := slices.Concat(bytes.Repeat([]byte{0xff}, 12), make([]byte, 36), []byte{0, 0, 0x12, 0xb7, 0, 0, 0xff, 0xff}, transport)
	length := uint16(8 + len(transport) + wire.ICRCLen)
	masked[8], masked[14], masked[15], masked[60] = 0x6f, 17, 0xff, 0xff
	binary.BigEndian.PutUint16(masked[12:], length)
	binary.BigEndian.PutUint16(masked[52:], length)
	return binary.LittleEndian.AppendUint32(slices.Clip(transport), crc32.ChecksumIEEE(masked))
}

// takePackets delivers those of a fuzzer's packets that can be parsed. Each comes after its length.
func takePackets(input []byte, deliver func(*wire.Train)) {
	j := wire.Joiner{Deliver: deliver}
	for len(input) >= 2+wire.BTHLen {
		n := min(max(wire.BTHLen, int(binary.BigEndian.Uint16(input))), len(input)-2)
		var p wire.Packet
		flow := wire.Flow{GRH: &wire.GRH{}}
		if flow.Parse(&p, sealed(input[2:][:n]), 0, nil) == nil {
			j.Add(&p)
		}
		input = input[2+n:]
	}
	j.Flush()
}

// FuzzPeer plays a peer that knows the queue pair and one key. Its input is packets, each after its length.
func FuzzPeer(f *testing.F) {
	psn := defaultAttr().ReceivePSN
	for op := wire.Send; op <= wire.AtomicAck; op++ {
		t := wire.Train{MTU: wire.MTU1024, Bursts: []wire.Burst{{Op: op, Flags: wire.Only, PSN: psn, Addr: base, Length: 3000}}}
		if op <= wire.Write || op == wire.ReadResponse {
			t.Bursts[0].Payload = make([]byte, 3000)
		}
		var seed []byte
		for p := range t.Packets() {
			data := t.AppendDatagram(nil, &p, wire.Envelope{})
			if transport := data[:len(data)-wire.ICRCLen]; bytes.Equal(sealed(transport), data) {
				seed = append(binary.BigEndian.AppendUint16(seed, uint16(len(transport))), transport...)
			} else {
				f.Fatalf("sealed gives %v another ICRC than the encoder", op)
			}
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		e := newExposed(t)
		headers := e.fromPeer()
		takePackets(input, func(t *wire.Train) {
			t.Route, t.PKey, t.DestQP = headers.Route, headers.PKey, headers.DestQP
			for i := range t.Bursts {
				t.Bursts[i].RKey = e.key
			}
			e.take(t)
		})
		e.wait()
		if !bytes.Equal(e.bytes[exposedLen:], e.before[exposedLen:]) {
			t.Fatalf("memory changed outside what the peer was given")
		}
	})
}
