package connectx

// Random bytes would get no further than the first check. So the fuzzer has two guests do some real work, and
// its input is a list of edits: each changes one command or one ring's entry on the way, or does something more then.

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/mgmttest"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/pci"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/wire"
)

const (
	editSize = 5
	maxEdits = 32
	// maxSteps is about as many as the longest scenario has.
	maxSteps = 84
)

// The top bits of an input's first byte choose the kind of fabric.
const withSlowdown, withStrict = 0x80, 0x40

// edit says what to do at which step of a scenario.
type edit struct {
	step, kind, value uint8
	at                uint16
}

// step is a command that is about to be posted, or bytes that the card is about to read.
type step struct {
	g     *driver
	op    *opcode
	args  *args
	bytes []byte
}

type editor func(*fuzzer, step, edit)

type fuzzer struct {
	edits   []edit
	editors []editor
	steps   int
	history []step
	busy    bool // an editor is running
	a, b    *driver
}

var allOpcodes = slices.Sorted(maps.Keys(commands))

var commandEditors = []editor{
	func(_ *fuzzer, s step, e edit) { *s.op = allOpcodes[int(e.value)%len(allOpcodes)] },
	func(_ *fuzzer, s step, e edit) { s.args.modifier ^= uint32(e.value) << (e.at % 32) },
	func(_ *fuzzer, s step, e edit) { s.args.opModifier, s.args.token = e.value, e.at },
	func(_ *fuzzer, s step, e edit) { s.args.param, s.args.mailbox = uint64(e.at)<<(e.value%64), nil },
	func(f *fuzzer, s step, e edit) { // an earlier command comes again
		earlier := f.history[int(e.at)%len(f.history)]
		s.g.try(*earlier.op, *earlier.args)
	},
	func(f *fuzzer, s step, e edit) { // another command is given an earlier one's object and mailbox
		s.g.try(allOpcodes[int(e.value)%len(allOpcodes)], *f.history[int(e.at)%len(f.history)].args)
	},
	func(_ *fuzzer, s step, e edit) { s.g.dev.Write(pci.Config, uint64(e.at%256), []byte{e.value}) },
	func(_ *fuzzer, s step, e edit) {
		registers := []uint64{hcrOffset + 4*uint64(e.at%hcrWords), resetOffset, clearIntOffset + 4, uint64(e.at) << 4}
		s.g.write32(pci.BAR0, registers[e.value%4], uint32(e.value)<<16|uint32(e.at))
	},
	func(_ *fuzzer, s step, e edit) {
		pages := []uint64{asyncEQN / 4, testUAR, uarPages + testUAR, uint64(e.at) % (2 * uarPages)}
		s.g.dev.Write(pci.BAR2, pages[e.value%4]*pageSize+uint64(e.at&0x83f), words(uint32(e.value)<<24 | uint32(e.at))[:e.value/4%4+1])
	},
	func(_ *fuzzer, s step, e edit) {
		s.g.dev.adapter.Unplug("it was pulled")
		s.g.dev.adapter.Replug()
	},
	func(_ *fuzzer, s step, e edit) {
		if s.g.dev.phase == hcaOpen {
			s.g.dev.context.Inject(adapter.Event{Type: adapter.DeviceFatal, Cause: "it has overheated"})
		}
	},
}

var contextEditors = []editor{
	func(_ *fuzzer, s step, e edit) { s.bytes[int(e.at)%len(s.bytes)] = e.value },
	func(_ *fuzzer, s step, e edit) { s.bytes[int(e.at)%len(s.bytes)] ^= 1 << (e.value % 8) },
	func(_ *fuzzer, s step, e edit) {
		copy(s.bytes[int(e.at)%len(s.bytes)&^3:], words(0xffffffff>>(e.value%33)))
	},
	func(_ *fuzzer, s step, e edit) { s.g.bytes(s.g.mtts, pageSize)[e.at%0x200] = e.value },
	func(_ *fuzzer, s step, e edit) { // the start of a page has doorbell records, and the first entries of rings
		s.g.ram[(uint64(e.at>>6)*pageSize+uint64(e.at&63))%s.g.used] = e.value
	},
}

// visit applies the edits of the next step.
func (f *fuzzer) visit(s step) {
	if f.busy {
		return
	}
	f.busy = true
	for _, e := range f.edits {
		if int(e.step)%maxSteps == f.steps%maxSteps {
			f.editors[int(e.kind)%len(f.editors)](f, s, e)
		}
	}
	f.steps++
	f.busy = false
}

func (f *fuzzer) watch(g *driver) {
	g.tamper = func(op *opcode, a *args) {
		a.mailbox = slices.Clone(a.mailbox)
		s := step{g, op, a, a.mailbox}
		if len(s.bytes) == 0 {
			s.bytes = make([]byte, 1)
		}
		f.history = append(f.history, s)
		f.visit(s)
	}
}

// edit makes a step of bytes, and returns them.
func (f *fuzzer) edit(g *driver, bytes []byte) []byte {
	f.visit(step{g, new(opcode), new(args), bytes})
	return bytes
}

func (f *fuzzer) post(q *queuePair, opcode, flags, immediate uint32, segments ...[]byte) {
	f.edit(q.g, q.write(opcode, flags, immediate, segments...))
	q.ring()
	q.g.settle()
}

func (f *fuzzer) receive(q *queuePair, size int) {
	entry := q.receives[q.received%ringEntries*receiveSize:][:receiveSize]
	q.receive(size)
	f.edit(q.g, entry)
}

func (f *fuzzer) connect(a, b *queuePair) {
	a.connect(b)
	b.connect(a)
	a.cq.arm()
	b.cq.arm()
}

// retire takes a queue pair through its other states, and destroys it.
func (f *fuzzer) retire(q, peer *queuePair) {
	for _, op := range []opcode{cmdINIT2INIT, cmdRTS2RTS, cmdRTS2SQD, cmdSQD2SQD, cmdSQD2RTS, cmdSQERR2RTS, cmdQueryQP, cmd2ERR, cmd2RST} {
		q.g.do(op, q.args(0x1ffff&^(1<<10), q.readyContext(peer)))
		q.g.settle()
	}
	q.g.do(cmdHW2SWCQ, args{modifier: q.cq.number})
}

func (f *fuzzer) restart() {
	g := f.a
	g.unload()
	g.load()
	for _, op := range []opcode{cmdModStatCfg, cmdSetPort, cmdSetNode} {
		g.do(op, args{mailbox: make([]byte, 64), modifier: 1})
	}
	for _, op := range []opcode{cmdQueryDevCap, cmdQueryAdapter, cmdQueryHCA, cmdQueryPort, cmdInitPort, cmdClosePort, cmdNop} {
		g.do(op, args{modifier: 1, token: 1})
	}
	g.do(cmdModStatCfg, args{modifier: 1 << 8, opModifier: 2})
	g.do(cmdDiagRprt, args{opModifier: 2})
	g.do(cmdQueryEQ, args{modifier: asyncEQN})
	g.async.poll()
	g.openPort(1)
	f.transfer(serviceRC)
}

func (f *fuzzer) transfer(service uint32) {
	a, b := f.a.newQP(0x48, service), f.b.newQP(0x49, service)
	f.connect(a, b)
	local, page := f.a.alloc(2*pageSize), f.b.alloc(2*pageSize)
	lkey := f.a.register(0x20, permAll, 0x100, pageSize, local+pageSize, local)
	region, fast, window := f.b.register(0x20, permAll, 0, 2*pageSize, page, page+pageSize), f.b.allocFastRegion(0x21, 4)+1, keyOf(0x22)+1
	f.b.do(cmdSW2HWMPT, args{mailbox: words(3<<28, 1<<7, 0x22, testPD), modifier: 0x22})
	f.receive(b, pageSize)
	f.receive(b, pageSize)
	f.post(b, opBind, 0, 0, words(7<<29, 1<<31, window, region), long(8, 64))
	list := f.b.alloc(2 * mlx4.MTTSize)
	f.edit(f.b, append(f.b.bytes(list, 2*mlx4.MTTSize)[:0], long(page|mlx4.MTTPresent, page+pageSize|mlx4.MTTPresent)...))
	f.post(b, opFastRegister, 0, 0, words(15<<28, fast), long(list, 0xf00, 0x200), words(0, pageShift, 0, 0))
	f.post(a, opSend, 0, 0, sge(0x100, pageSize, lkey))
	f.post(a, opWrite, 0, 0, remote(0xf00, fast), sge(local, 0x200, reservedLKey))
	f.post(a, opWrite, 0, 0, remote(8, window), inline([]byte("data")))
	f.post(a, opSendInvalidate, 0, fast)
	f.post(b, opLocalInvalidate, 0, 0, words(0, 0, window, 0, 0, 0, 0, 0))
	f.post(a, opRead, 0, 0, remote(0, region), sge(0x100, pageSize, lkey))
	f.post(a, opMaskedCompareSwap, 0, 0, remote(0, region), long(1, 2, 3, 4), sge(local, 8, reservedLKey))

	_, mtt := f.a.allocTranslated(pageSize)
	f.a.do(cmdModifyCQ, args{mailbox: cqContext(16, mtt, 0), modifier: a.cq.number})
	f.a.do(cmdModifyCQ, args{mailbox: words(0, 0, 0, 0, 10<<16|4), modifier: a.cq.number, opModifier: 1})
	f.a.do(cmdQueryCQ, args{modifier: a.cq.number})
	f.post(a, opNop, 0, 0)
	f.a.do(cmdHW2SWMPT, args{modifier: 0x20})
	f.edit(f.a, f.a.bytes(f.a.mpts+0x20*mptEntrySize, mptEntrySize))[0] &= 0xf
	f.a.do(cmdSyncTPT, args{})
	f.post(a, opFetchAdd, 0, 0, remote(0, region), long(1, 0), sge(0x100, 8, lkey))
	f.retire(a, b)
	for _, index := range []uint32{0x22, 0x21, 0x20} {
		f.b.do(cmdQueryMPT, args{modifier: index})
		f.b.do(cmdHW2SWMPT, args{modifier: index})
	}
}

func (f *fuzzer) datagrams() {
	a, b := f.a.newQP(0x48, serviceUD), f.b.newQP(0x49, serviceUD)
	f.connect(a, b)
	slot := f.a.hash(mgid(1))
	f.a.writeMCG(slot, mgmEntry(mgid(2), 1<<12, a.number))
	f.a.writeMCG(1<<12, mgmEntry(mgid(1), 0, a.number))
	f.a.do(cmdReadMCG, args{modifier: slot})
	for range 4 {
		f.receive(a, pageSize)
		f.receive(b, pageSize)
	}
	source := f.a.alloc(pageSize)
	headers := words(100<<16|44, 0x0800<<16, 0x45<<24|290, 0, 64<<24|6<<16, 1, 2, 1<<16|2, 100, 0, 5<<28|0x10<<16|512, 0)
	f.post(a, opSend, 0, 0, groupAddress(mgid(1)), inline([]byte("data")))
	f.post(a, opSend, 3<<4, 0, b.address(), inline(headers[4:]))
	f.post(a, opLargeSend, 3<<4, 0, b.address(), headers, sge(source, 250, reservedLKey))
	f.retire(a, b)
}

func (f *fuzzer) sharedReceives(service, domain uint32) {
	a, b := f.a.newQP(0x48, service), f.b.newQP(0x49, service)
	if service == serviceXRC {
		b.number, b.context[0x9b] = b.number|1<<23, byte(domain)
	} else {
		copy(b.context[0xac:], words(1<<24|reservedSRQs))
	}
	key, list := f.b.registerAll(0x20), f.b.createSRQ(reservedSRQs, domain, b.cq.number)
	f.connect(a, b)
	f.b.do(cmdArmSRQ, args{param: 2, modifier: reservedSRQs})
	for i := range 3 {
		list.receive(64, key)
		f.edit(f.b, list.entries[i*receiveSize:][:receiveSize])
		f.edit(f.b, list.record)
		f.post(a, opSend, reservedSRQs<<8, 0, inline([]byte("data")))
	}
	f.b.do(cmdQuerySRQ, args{modifier: reservedSRQs})
	f.retire(b, a)
	f.b.do(cmdHW2SWSRQ, args{modifier: reservedSRQs})
}

func (f *fuzzer) management() {
	a, b := f.a.startMADs(1), f.b.startMADs(1)
	for _, class := range []mad.Class{mad.ClassSubnLIDRouted, mad.ClassSubnDirectedRoute, mad.ClassPerformance} {
		request := mgmttest.Request(class, mad.Get, mad.AttrPortInfo, 1, nil)
		to := agent.Address{LID: b.LID, QPN: wire.QP1, QKey: 0x80010000, Global: true}
		to.GID, _ = b.GID(0)
		if class.IsSMP() {
			to = agent.SMI(a.Peer.Node.Ports[0].LID)
		}
		if class == mad.ClassSubnDirectedRoute {
			to.LID = wire.PermissiveLID
			// Two hops, of which the driver has taken the first.
			request[6], request[7] = 1, 2
			copy(request[32:], words(0xffffffff))
			copy(request[128:], []byte{0, 1, byte(b.Peer.Num)})
		}
		for _, method := range []mad.Method{mad.Get, mad.Set} {
			request.SetMethod(method)
			f.a.do(cmdMADIFC, received(request, b.LID))
			f.receive(a.qps[to.QPN], pageSize)
			f.receive(b.qps[to.QPN], pageSize)
			headers, flags := a.headersFor(to, len(request))
			payload := f.a.alloc(mad.Size)
			copy(f.a.bytes(payload, mad.Size), request)
			f.edit(f.a, f.a.bytes(payload, mad.Size))
			f.post(a.qps[to.QPN], opSend, flags, 0, inline(headers), sge(payload, mad.Size, reservedLKey), inline(words(0)))
		}
	}
	f.retire(a.qps[wire.QP1], a.qps[wire.QP1])
}

var scenarios = []func(*fuzzer){
	(*fuzzer).restart,
	func(f *fuzzer) { f.transfer(serviceRC) },
	func(f *fuzzer) { f.transfer(serviceUC) },
	(*fuzzer).datagrams,
	func(f *fuzzer) { f.sharedReceives(serviceRC, noXRCD) },
	func(f *fuzzer) { f.sharedReceives(serviceXRC, noXRCD+1) },
	(*fuzzer).management,
}

// runEdited runs the scenario that the first byte chooses. Whatever the rest does to it, softib
// must not panic, a reset must free everything, and the card must then work again.
func runEdited(t *testing.T, editors []editor, input []byte) *fuzzer {
	if len(input) == 0 {
		return nil
	}
	shape := cluster.Shape{Model: &model.MLX4}
	if input[0]&withSlowdown != 0 {
		shape.Slowdown = 100
	}
	c := clustertest.New(t, "star:2", shape)
	c.Fabric.Strict = input[0]&withStrict != 0
	f := &fuzzer{editors: editors, a: newActiveDriver(t, c, "node1"), b: newActiveDriver(t, c, "node2")}
	for rest := input[1:]; len(rest) >= editSize && len(f.edits) < maxEdits; rest = rest[editSize:] {
		f.edits = append(f.edits, edit{rest[0], rest[1], rest[2], be.Uint16(rest[3:])})
	}
	f.watch(f.a)
	f.watch(f.b)
	scenarios[int(input[0]&^(withSlowdown|withStrict))%len(scenarios)](f)
	c.Fabric.Loop.Advance(time.Second)
	for _, g := range []*driver{f.a, f.b} {
		g.tamper = nil
		g.dev.Reset()
		g.wantNoObjects()
		before := slices.Clone(g.ram[:g.used])
		g.enable(true)
		c.Fabric.Loop.Advance(time.Minute)
		wantBytes(t, "the memory of a guest whose card was reset", g.ram[:g.used], before)
		g.load()
	}
	return f
}

func fuzzWith(f *testing.F, editors []editor) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 20 * len(scenarios) {
		input := make([]byte, 1+editSize*(1+i%8))
		_, _ = random.Read(input) // it never fails
		input[0] = input[0]&(withSlowdown|withStrict) | byte(i%len(scenarios))
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input []byte) { runEdited(t, editors, input) })
}

// FuzzCommands changes which commands come, and their arguments. It also writes registers, and has the card fail.
func FuzzCommands(f *testing.F) { fuzzWith(f, commandEditors) }

// FuzzContexts changes mailboxes, translation entries, doorbell records, work requests and MADs.
func FuzzContexts(f *testing.F) { fuzzWith(f, contextEditors) }

func TestTheFuzzersScenariosHaveEveryCommand(t *testing.T) {
	missing := maps.Clone(commands)
	for i := range scenarios {
		for _, s := range runEdited(t, nil, []byte{byte(i)}).history {
			delete(missing, *s.op)
		}
	}
	if len(missing) > 0 {
		t.Errorf("no scenario has %v", slices.Collect(maps.Keys(missing)))
	}
}
