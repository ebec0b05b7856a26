package connectx

// This file has a small driver for tests. It starts and stops the card as mlx4_core does.

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/pci"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/why"
)

// The test driver's memory, and its choice of tables.
const (
	ramBase = 1 << 20
	ramSize = 16 << 20

	testMTTBase = 1 << 30
	testMTTSize = 64 << 10
	testMPTBase = 1 << 31 // its first testMPTSize bytes are mapped
	testMPTSize = 64 << 10

	asyncEQN      = reservedEQs // on vector 0
	completionEQN = reservedEQs + 1
	testEQSize    = 256
)

// driver is a guest with one card.
type driver struct {
	t       testing.TB
	cluster clustertest.Cluster
	dev     *Device
	memory  memory.Guest
	ram     []byte

	signals [msixVectors]int // how often each vector has fired
	intx    bool

	used          uint64 // of ram
	inbox, outbox uint64
	toggle        uint32
	mtts, mpts    uint64 // where in ram the two tables are
	usedMTTs      uint64 // bytes

	async, completions *eventRing

	// tamper, if set, may change each command, and no command has to succeed then.
	tamper func(*opcode, *args)
}

// newCluster returns mlx4 nodes, node1 and node2, on a switch, with their ports active.
func newCluster(t testing.TB) clustertest.Cluster {
	return clustertest.New(t, "star:2", cluster.Shape{Model: &model.MLX4})
}

// newDriver returns a guest that has loaded its driver.
func newDriver(t testing.TB, c clustertest.Cluster, node string) *driver {
	t.Helper()
	g := powerOn(t, c, node)
	g.load()
	return g
}

// powerOn returns a guest that has not touched its card. The test ends by unplugging it, and fails if softib has panicked.
func powerOn(t testing.TB, c clustertest.Cluster, node string) *driver {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	host, err := c.Host(node)
	check(err)
	g := &driver{t: t, cluster: c}
	fd, err := memory.NewFixedFile("guest", ramSize)
	check(err)
	defer unix.Close(fd)
	g.ram, err = unix.Mmap(fd, 0, ramSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(err)
	check(g.memory.Map(ramBase, ramSize, fd, 0, true))
	g.dev = New(c.Cluster, host.Adapters()[0], &why.Program{Node: node, Name: "guest"}, pci.Bus{Memory: &g.memory, Interrupts: g})
	g.inbox, g.outbox = g.alloc(mailboxSize), g.alloc(mailboxSize)
	t.Cleanup(func() {
		g.dev.Close()
		g.memory.UnmapAll()
		check(unix.Munmap(g.ram))
		if c.Fabric.Why.Bugs().Count > 0 {
			t.Errorf("softib has panicked:\n%s", g.explanations())
		}
	})
	return g
}

func (g *driver) SignalMSIX(vector int) { g.signals[vector]++ }

func (g *driver) SetINTx(asserted bool) { g.intx = asserted }

// alloc returns the address of zeroed pages.
func (g *driver) alloc(size int) uint64 {
	addr := ramBase + g.used
	g.used += uint64(size+pageSize-1) &^ (pageSize - 1)
	return addr
}

// bytes returns the guest's own view of its memory.
func (g *driver) bytes(addr uint64, size int) []byte { return g.ram[addr-ramBase:][:size] }

// writeMTT writes translation entries, and returns their offset in the table.
func (g *driver) writeMTT(pages ...uint64) uint64 {
	offset := g.usedMTTs
	for _, page := range pages {
		be.PutUint64(g.bytes(g.mtts+g.usedMTTs, mlx4.MTTSize), page|mlx4.MTTPresent)
		g.usedMTTs += mlx4.MTTSize
	}
	return offset
}

// allocTranslated returns the address of zeroed pages, and the offset of their translation entries.
func (g *driver) allocTranslated(size int) (addr, mtt uint64) {
	addr, mtt = g.alloc(size), g.usedMTTs
	for at := 0; at < size; at += pageSize {
		g.writeMTT(addr + uint64(at))
	}
	return addr, mtt
}

func (g *driver) read32(r pci.Region, offset uint64) uint32 {
	var word [4]byte
	g.dev.Read(r, offset, word[:])
	return be.Uint32(word[:])
}

func (g *driver) write32(r pci.Region, offset uint64, value uint32) {
	g.dev.Write(r, offset, be.AppendUint32(nil, value))
}

// args are those of a command. With a mailbox, param is its address.
type args struct {
	param      uint64
	mailbox    []byte
	modifier   uint32
	opModifier uint8
	token      uint16 // if not 0, the command also ends with an event
}

// result is what a command left.
type result struct {
	status    status
	immediate uint64
	mailbox   []byte // until the next command
}

// try posts a command as mlx4_cmd_post does.
func (g *driver) try(op opcode, a args) result {
	g.t.Helper()
	if g.tamper != nil {
		g.tamper(&op, &a)
	}
	if a.mailbox != nil {
		in := g.bytes(g.inbox, mailboxSize)
		clear(in[copy(in, a.mailbox):])
		a.param = g.inbox
	}
	clear(g.bytes(g.outbox, mailboxSize))
	g.toggle ^= hcrToggle
	control := hcrGo | g.toggle | uint32(a.opModifier&0xf)<<hcrOpModifierShift | uint32(op&hcrOpcodeMask)
	if a.token != 0 {
		control |= hcrEvent
	}
	for i, word := range []uint32{uint32(a.param >> 32), uint32(a.param), a.modifier, 0, uint32(g.outbox), uint32(a.token) << 16, control} {
		g.write32(pci.BAR0, hcrOffset+4*uint64(i), word)
	}
	word := func(i uint64) uint32 { return g.read32(pci.BAR0, hcrOffset+4*i) }
	control = word(hcrControl)
	if control&hcrGo != 0 || control&hcrToggle != g.toggle {
		g.t.Fatalf("%v is still pending: %#x\n%s", op, control, g.explanations())
	}
	return result{status(control >> hcrStatusShift), uint64(word(hcrOutParam))<<32 | uint64(word(hcrOutParam+1)), g.bytes(g.outbox, mailboxSize)}
}

// do runs a command that must succeed.
func (g *driver) do(op opcode, a args) result {
	g.t.Helper()
	r := g.try(op, a)
	if r.status != statusOK && g.tamper == nil {
		g.t.Fatalf("%v failed with status %v:\n%s", op, r.status, g.explanations())
	}
	return r
}

// refused runs a command that must fail, with a cause that contains a text.
func (g *driver) refused(op opcode, a args, want status, cause string) {
	g.t.Helper()
	got := g.try(op, a).status
	if got != want || !strings.Contains(g.explanations(), cause) {
		g.t.Errorf("%v ended with status %v, want %v and %q:\n%s", op, got, want, cause, g.explanations())
	}
}

// explanations returns what `softib why` has.
func (g *driver) explanations() string {
	var all strings.Builder
	for _, e := range g.cluster.Fabric.Why.Entries() {
		all.WriteString(e.Text + "\n")
	}
	return all.String()
}

// blocks returns the arguments that give the card new pages, one to a block, and the address of the first.
func (g *driver) blocks(virtual uint64, size int) (a args, addr uint64) {
	addr = g.alloc(size)
	for at := uint64(0); at < uint64(size); at += pageSize {
		a.mailbox = be.AppendUint64(be.AppendUint64(a.mailbox, virtual+at), addr+at)
		a.modifier++
	}
	return a, addr
}

func (g *driver) mapPages(op opcode, virtual uint64, size int) (addr uint64) {
	g.t.Helper()
	a, addr := g.blocks(virtual, size)
	g.do(op, a)
	return addr
}

// enable does what pci_set_master and pci_enable_msix_range do.
func (g *driver) enable(msix bool) {
	g.dev.Write(pci.Config, 0x04, []byte{0x06, 0})
	if msix {
		g.dev.Write(pci.Config, 0x9e, []byte{0, 0x80})
	}
}

func (g *driver) reset() {
	g.write32(pci.BAR0, resetOffset, 1)
	g.toggle = 0
}

// defaultProfile is the mailbox of INIT_HCA, with the sizes that Linux chooses.
func defaultProfile() []byte {
	in := make([]byte, profileSize)
	in[0] = 2
	in[0x37], in[0x4f], in[0x57], in[0x87], in[0xfb] = 18, 16, 16, logMaxEQs, 19
	in[0xd3], in[0xd7], in[0xdb] = 10, 12, 13
	be.PutUint64(in[0xf0:], testMPTBase)
	be.PutUint64(in[0x100:], testMTTBase)
	return in
}

// startFirmware does all that comes before INIT_HCA.
func (g *driver) startFirmware() {
	g.t.Helper()
	g.reset()
	pages := be.Uint16(g.do(cmdQueryFW, args{}).mailbox)
	g.mapPages(cmdMapFA, 0, int(pages)*pageSize)
	g.do(cmdRunFW, args{})
	aux := g.do(cmdSetICMSize, args{param: 1 << 32}).immediate
	g.mapPages(cmdMapICMAux, 0, int(aux)*pageSize)
	g.mtts = g.mapPages(cmdMapICM, testMTTBase, testMTTSize)
	g.mpts = g.mapPages(cmdMapICM, testMPTBase, testMPTSize)
	g.usedMTTs = reservedMTTs * mlx4.MTTSize
}

// load resets and opens the card, with one event queue for completions and one for the rest.
func (g *driver) load() {
	g.t.Helper()
	g.enable(true)
	g.open(defaultProfile())
}

func (g *driver) open(profile []byte) {
	g.t.Helper()
	g.startFirmware()
	g.do(cmdInitHCA, args{mailbox: profile})
	g.async, g.completions = g.createEQ(asyncEQN, testEQSize), g.createEQ(completionEQN, testEQSize)
	g.do(cmdMapEQ, args{param: ^uint64(1), modifier: asyncEQN})
}

// unload undoes load.
func (g *driver) unload() {
	g.t.Helper()
	g.do(cmdMapEQ, args{param: ^uint64(1), modifier: 1<<31 | asyncEQN})
	g.do(cmdHW2SWEQ, args{modifier: asyncEQN, opModifier: 1})
	g.do(cmdHW2SWEQ, args{modifier: completionEQN, opModifier: 1})
	g.do(cmdCloseHCA, args{})
	g.do(cmdUnmapICM, args{param: testMTTBase, modifier: 64})
	g.do(cmdUnmapICM, args{param: testMPTBase, modifier: 64})
	g.do(cmdUnmapICMAux, args{})
	g.do(cmdUnmapFA, args{})
}

// eventRing is the driver's side of an event queue.
type eventRing struct {
	g                *driver
	number, consumed uint32
	entries          []byte
}

// eqContext returns the mailbox of SW2HW_EQ. The queue's vector follows from its number.
func eqContext(number uint32, size int, mtt uint64) []byte {
	in := make([]byte, eqContextSize)
	be.PutUint64(in[0x18:], mtt)
	in[0x02], in[0x0c], in[0x17] = eqArmed, mellanox.CeilLog2(size), uint8(number-reservedEQs)
	return in
}

func (g *driver) createEQ(number uint32, size int) *eventRing {
	g.t.Helper()
	addr, mtt := g.allocTranslated(size * eqeSize)
	g.do(cmdSW2HWEQ, args{mailbox: eqContext(number, size, mtt), modifier: number})
	return &eventRing{g: g, number: number, entries: g.bytes(addr, size*eqeSize)}
}

// poll takes the events that are there and arms the queue, as mlx4_eq_int does.
func (r *eventRing) poll() (events []event) {
	size := uint32(len(r.entries) / eqeSize)
	for ; ; r.consumed++ {
		entry := r.entries[r.consumed%size*eqeSize:]
		if (entry[eqeSize-1]&eqeOwner != 0) != (r.consumed&size != 0) {
			break
		}
		events = append(events, event{eventType(entry[1]), entry[3], [24]byte(entry[4:])})
	}
	r.arm()
	return events
}

func (r *eventRing) arm() {
	r.g.write32(pci.BAR2, uint64(r.number/4*pageSize+0x800+r.number%4*8), 1<<31|r.consumed&indexMask)
}
