package capture

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// rig is two adapters back to back, with LIDs 1 and 2, that take whatever comes.
type rig struct {
	*testing.T
	*Recorder
	a, b *fabric.Port
}

func (*rig) Receive(*fabric.Port, *wire.Train) {}

func newRig(t *testing.T) *rig {
	l := loop.New()
	t.Cleanup(l.Close)
	r := &rig{T: t, Recorder: NewRecorder(fabric.New(l, fabric.InfiniBand))}
	add := func(name string, lid wire.LID) *fabric.Port {
		n := r.fabric.AddNode(fabric.NodeInfo{Kind: fabric.Adapter, Name: name}, 1)
		n.Adapter, n.Ports[1].LID = r, lid
		return &n.Ports[1]
	}
	r.a, r.b, r.fabric.Management = add("a", 1), add("b", 2), r
	fabric.Connect(r.a, r.b)
	r.a.SetState(fabric.Active)
	r.b.SetState(fabric.Active)
	return r
}

func (r *rig) find(_, name string) ([]*fabric.Port, error) {
	if p := map[string]*fabric.Port{"a": r.a, "b": r.b}[name]; p != nil {
		return []*fabric.Port{p}, nil
	}
	return nil, errors.New("no such node")
}

func (r *rig) start(to *os.File, filter string, snapLen int) (c *Capture) {
	r.Helper()
	f, err := ParseFilter(filter, r.find)
	if err == nil {
		r.fabric.Loop.Do(func() { c, err = r.Start(to, f, snapLen) })
	}
	if err != nil {
		r.Fatal(err)
	}
	return c
}

func (r *rig) end(c *Capture) Result {
	r.fabric.Loop.Do(c.End)
	return c.Wait()
}

// capture returns the frames of the traffic, which runs within the loop.
func (r *rig) capture(filter string, snapLen int, traffic func()) []frame {
	r.Helper()
	path := filepath.Join(r.TempDir(), "capture")
	file, err := os.Create(path)
	if err != nil {
		r.Fatal(err)
	}
	c := r.start(file, filter, snapLen)
	r.fabric.Loop.Do(traffic)
	result := r.end(c)
	data, _ := os.ReadFile(path)
	frames, _ := readFrames(data)
	if result != (Result{Packets: uint64(len(frames))}) || r.fabric.Observer != nil {
		r.Errorf("the file has %d frames, the result is %+v, and the observer %v", len(frames), result, r.fabric.Observer)
	}
	return frames
}

func write(to wire.LID, psn wire.PSN, packets int) *wire.Train {
	return &wire.Train{Route: wire.Route{SLID: 1, DLID: to}, MTU: wire.MTU4096, DestQP: 0x20,
		Bursts: []wire.Burst{{Op: wire.Write, Flags: wire.Only, PSN: psn, Payload: bytes.Repeat([]byte{7}, packets*4096)}}}
}

type frame struct {
	data       []byte
	whole      int
	comment    string
	lostBefore uint64
}

func readFrames(data []byte) (frames []frame, lost uint64) {
	options := func(rest []byte, each func(code uint16, value []byte)) {
		for ; le.Uint16(rest) != 0; rest = rest[4+(le.Uint16(rest[2:])+3)&^3:] {
			each(le.Uint16(rest), rest[4:][:le.Uint16(rest[2:])])
		}
	}
	for ; len(data) > 0; data = data[le.Uint32(data[4:]):] {
		switch le.Uint32(data) {
		case packetBlock:
			n := le.Uint32(data[20:])
			f := frame{data: data[28:][erfHeaderLen:n], whole: int(le.Uint32(data[24:])) - erfHeaderLen}
			options(data[28+(n+3)&^3:], func(code uint16, value []byte) {
				if code == optionComment {
					f.comment += string(value)
				} else {
					f.lostBefore = le.Uint64(value)
				}
			})
			frames = append(frames, f)
		case statisticsBlock:
			options(data[20:], func(code uint16, value []byte) {
				if code == optionLost {
					lost = le.Uint64(value)
				}
			})
		}
	}
	return frames, lost
}

// want compares each frame, which has no GRH, as "PSN comment".
func (r *rig) want(frames []frame, want ...string) {
	r.Helper()
	var got []string
	for _, f := range frames {
		got = append(got, strings.TrimSpace(fmt.Sprint(wire.BTH(f.data[wire.LRHLen:]).PSN(), " ", f.comment)))
	}
	if !slices.Equal(got, want) {
		r.Errorf("captured %q, want %q", got, want)
	}
}

func TestEachPacketOnce(t *testing.T) {
	r := newRig(t)
	r.want(r.capture("", 0, func() {
		r.a.Send(write(2, 10, 3))
		r.a.Send(write(1, 20, 1)) // to itself
		r.a.Pull()
		r.a.Send(write(2, 30, 1))
	}), "10", "11", "12", "20", "30 dropped: the link between a port 1 and b port 1 is down")
}

func TestFramesAreWholePackets(t *testing.T) {
	r, sent := newRig(t), write(2, 10, 3)
	var want [][]byte
	for p := range sent.Packets() {
		want = append(want, sent.AppendInfiniBand(nil, &p, 0))
	}
	got := r.capture("", 0, func() { r.a.Send(sent) })
	if !slices.EqualFunc(got, want, func(f frame, packet []byte) bool { return bytes.Equal(f.data, packet) }) {
		t.Errorf("the %d frames are not the train's %d packets", len(got), len(want))
	}
}

func TestTapsDropsAreCommented(t *testing.T) {
	r := newRig(t)
	var held *wire.Train
	r.a.Tap = func(t *wire.Train) {
		for p := range t.Packets() {
			switch one := t.With(p); p.PSN {
			case 1:
				one.ReportDrop("a rule\x1b")
			case 2:
				held = one
			default:
				r.b.Arrive(one)
			}
		}
	}
	r.want(r.capture("", 0, func() {
		r.a.Send(write(2, 0, 4))
		held.ReportDrop("too late")
	}), "0", `1 dropped: a rule\x1b`, "2", "3", "2 dropped, after it was first captured: too late")
}

func TestFilter(t *testing.T) {
	const lost = "4 dropped: a sent LID 9 to b port 1, whose LID is 2"
	for filter, want := range map[string][]string{
		"node=b":                       {"1", "2", "5"},
		"node=a,node!=b,dropped=no":    {"3"},
		"qp=1":                         {"5"},
		"qp=0x20,opcode=first|last":    {"1", "2"},
		"opcode=rc_write_only":         {"3", lost},
		"opcode=UD":                    {"5"},
		"class=cm":                     {"5"},
		"class=sm|4":                   nil,
		"dropped=yes":                  {lost},
		"class!=7, opcode!=write_only": {"1", "2"},
	} {
		t.Run(filter, func(t *testing.T) {
			r := newRig(t)
			r.want(r.capture(filter, 0, func() {
				r.a.Send(write(2, 1, 2))
				r.a.Send(write(1, 3, 1))
				r.a.Send(write(9, 4, 1))
				m := write(2, 5, 1)
				m.Service, m.SrcQP, m.DestQP, m.Bursts[0].Op = wire.UD, 1, 1, wire.Send
				r.a.Send(m)
			}), want...)
		})
	}
}

func TestBadFilters(t *testing.T) {
	for filter, want := range map[string]string{
		"nod=a": "the keys are class, dropped, node, opcode, port, qp", "node": "needs a value", "node=c": "no such node", "qp=1,": "the keys are",
		"qp=0x1000000": "not a queue pair's number", "opcode=writ": `"writ"`, "class=256": "cm, perf, sa, sm", "dropped=1": "yes or no",
	} {
		if _, err := ParseFilter(filter, newRig(t).find); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", filter, err, want)
		}
	}
}

func TestSnapLength(t *testing.T) {
	r := newRig(t)
	frames := r.capture("", 33, func() { r.a.Send(write(2, 0, 1)) })
	if f := frames[0]; len(f.data) != 33 || f.whole != 8+12+16+4096+4+2 {
		t.Errorf("kept %d bytes of %d", len(f.data), f.whole)
	}
}

func pipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close() })
	return reader, writer
}

func TestSlowReaderLosesPacketsAndIsTold(t *testing.T) {
	r := newRig(t)
	reader, writer := pipe(t)
	c := r.start(writer, "", 0)
	var sent uint64
	sendUntil := func(done func() bool) {
		for train, stop := write(2, 0, 64), false; !stop; sent += 64 {
			r.fabric.Loop.Do(func() {
				r.a.Send(train)
				stop = done()
			})
		}
	}
	sendUntil(func() bool { return c.lost > 0 }) // would never return if the fabric waited
	read := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(reader)
		read <- data
	}()
	sendUntil(func() bool { return c.unreportedLost == 0 })
	result := r.end(c)
	frames, lost := readFrames(<-read)
	var told uint64
	for _, f := range frames {
		told += f.lostBefore
		if f.lostBefore > 0 && !strings.Contains(f.comment, fmt.Sprint("lost ", f.lostBefore)) {
			t.Errorf("after %d lost packets the comment is %q", f.lostBefore, f.comment)
		}
	}
	if want := (Result{Packets: uint64(len(frames)), Lost: sent - uint64(len(frames))}); result != want || lost != want.Lost || told != lost {
		t.Errorf("the result is %+v, want %+v; the statistics say %d lost, and the frames %d", result, want, lost, told)
	}
}

func TestCaptureEndsWithItsReader(t *testing.T) {
	r := newRig(t)
	reader, writer := pipe(t)
	reader.Close()
	if result := r.start(writer, "", 0).Wait(); result != (Result{}) || r.fabric.Observer != nil {
		t.Errorf("the result is %+v, and the observer %v", result, r.fabric.Observer)
	}
}

func TestFullDiskIsReported(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	if result := newRig(t).start(full, "", 0).Wait(); result.Err == nil || !strings.Contains(result.Err.Error(), "no space left") {
		t.Errorf("the result is %+v", result)
	}
}
