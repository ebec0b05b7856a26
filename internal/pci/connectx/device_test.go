package connectx

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/pci"
)

func (g *driver) wantNoObjects() {
	g.t.Helper()
	live := g.dev.adapter.Counts()
	if live != (adapter.Counts{}) {
		g.t.Errorf("the adapter still has %+v", live)
	}
}

func TestEveryWayOfStoppingFreesTheAdapter(t *testing.T) {
	for name, stop := range map[string]func(*driver){
		"unload": (*driver).unload,
		"reset":  (*driver).reset,
		"reboot": func(g *driver) { g.dev.Reset() },
	} {
		t.Run(name, func(t *testing.T) {
			g := powerOn(t, newCluster(t), "node1")
			for range 3 {
				g.load()
				if g.dev.phase != hcaOpen || g.dev.adapter.Counts().Contexts != 1 {
					t.Fatalf("the open card has %+v", g.dev.adapter.Counts())
				}
				stop(g)
				g.wantNoObjects()
				if len(g.dev.icm.pages) > 0 || g.dev.phase != poweredOn {
					t.Fatalf("the card is in phase %d, with %d pages", g.dev.phase, len(g.dev.icm.pages))
				}
			}
		})
	}
}

func TestConfigurationSpace(t *testing.T) {
	g := powerOn(t, newCluster(t), "node1")
	read := func(offset uint64) uint32 {
		var word [4]byte
		g.dev.Read(pci.Config, offset, word[:])
		return binary.LittleEndian.Uint32(word[:])
	}
	g.dev.Write(pci.Config, 0, bytes.Repeat([]byte{0xff}, pci.ConfigSize))
	for offset, want := range map[uint64]uint32{
		0x00: 0x673c15b3, 0x08: 0x0c0600b0, 0x10: 0xfff00004, 0x14: 0xffffffff, 0x18: 0xff80000c, 0x20: 0, 0x100: 0, 0xffc: 0,
	} {
		got := read(offset)
		if got != want {
			t.Errorf("the word at %#x is %#x, want %#x", offset, got, want)
		}
	}
	var capabilities []byte
	for at := uint8(read(0x34)); at != 0; at = uint8(read(uint64(at)) >> 8) {
		capabilities = append(capabilities, uint8(read(uint64(at))))
	}
	if !bytes.Equal(capabilities, []byte{0x11, 0x10}) {
		t.Errorf("the capabilities are %x, want MSI-X and PCI Express", capabilities)
	}
	g.dev.Reset()
	if read(0x10) != 4 || g.dev.config.IsBusMaster() || g.dev.config.UsesMSIX() {
		t.Error("a reset of the bus has left what was written")
	}
}

func TestAReadTakesASemaphore(t *testing.T) {
	g := powerOn(t, newCluster(t), "node1")
	for _, offset := range []uint64{ownerOffset, semaphoreOffset} {
		for _, free := range []func(){func() {}, func() { g.write32(pci.BAR0, offset, 0) }, g.reset} {
			free()
			first, second := g.read32(pci.BAR0, offset), g.read32(pci.BAR0, offset)
			if first != 0 || second == 0 {
				t.Errorf("the word at %#x reads %d and then %d", offset, first, second)
			}
		}
	}
}

func TestCommandsOutOfTurnAreExplained(t *testing.T) {
	g := powerOn(t, newCluster(t), "node1")
	g.refused(cmdQueryFW, args{}, statusInternalError, "has not enabled bus mastering")
	g.enable(true)
	g.refused(0x777, args{}, statusBadOp, "command 0x777 failed with status 0x2 (BAD_OP)")
	g.refused(cmdRunFW, args{}, statusBadSystemState, "MAP_FA must come first")
	g.refused(cmdQueryDevCap, args{}, statusBadSystemState, "RUN_FW must come first")
	g.refused(cmdMapFA, args{param: 0xdead0000}, statusInternalError, "the guest has no memory at 0xdead0000")
	g.startFirmware()
	g.refused(cmdMapEQ, args{}, statusBadSystemState, "INIT_HCA must come first")
	tooMany := defaultProfile()
	tooMany[0xdb] = 20
	g.refused(cmdInitHCA, args{mailbox: tooMany}, statusExceedsLimit, "2^20 multicast entries")
	g.do(cmdInitHCA, args{mailbox: defaultProfile()})
	g.refused(cmdInitHCA, args{mailbox: defaultProfile()}, statusBadSystemState, "open already")
	g.refused(cmdUnmapFA, args{}, statusBadSystemState, "CLOSE_HCA must come first")
}

// The sums are those of mlx4_ib_query_device, for Linux's default profile.
func TestTheDriverFindsTheModelsLimits(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	m, out := &g.dev.adapter.Model, g.do(cmdQueryDevCap, args{}).mailbox
	const spareSendWQEs = 2048>>6 + 1
	for name, values := range map[string][2]int{
		"max_qp_wr":           {1<<out[0x11] - spareSendWQEs, m.MaxQPWR},
		"max_srq_wr":          {1<<out[0x10] - 1, m.MaxSRQWR},
		"max_cqe":             {1<<out[0x19] - 1, m.MaxCQE},
		"max_cq":              {1<<16 - 1<<out[0x1a], m.MaxCQ},
		"max_srq":             {1<<16 - 1<<(out[0x14]>>4), m.MaxSRQ},
		"max_mr":              {1<<19 - 1<<out[0x22], m.MaxMR},
		"max_pd":              {1<<15 - int(out[0x64]>>4), m.MaxPD},
		"max_sge":             {int(min(out[0x51], out[0x55])), m.MaxSGE},
		"max_qp_init_rd_atom": {1 << out[0x29], m.MaxQPInitRdAtom},
		"max_msg_sz":          {1 << out[0x38], int(m.MaxMsgSize)},
		"page_size_cap":       {int(^uint32(1<<out[0x4b] - 1)), int(m.PageSizeCap)},
	} {
		if values[0] != values[1] {
			t.Errorf("%s is %d, and the model's is %d", name, values[0], values[1])
		}
	}
}

func TestContextMemoryIsCheckedAndBounded(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	block := func(virtual, physical uint64) args {
		return args{mailbox: be.AppendUint64(be.AppendUint64(nil, virtual), physical), modifier: 1}
	}
	g.refused(cmdMapICM, block(0, ramBase+ramSize), statusBadParam, "the guest has no memory at")
	g.refused(cmdMapICM, block(1<<32, ramBase), statusBadParam, "0x100000000 is not a page within")
	g.refused(cmdMapICM, args{mailbox: []byte{}, modifier: 257}, statusBadParam, "cannot hold 257 blocks")

	const logPages = 12 // all of the guest's memory
	for i := uint64(0); g.try(cmdMapICM, block(i*ramSize, ramBase|logPages)).status == statusOK; i++ {
	}
	if len(g.dev.icm.pages) > maxICMPages || !strings.Contains(g.explanations(), "262144 in all") {
		t.Errorf("the card has taken %d pages:\n%s", len(g.dev.icm.pages), g.explanations())
	}

	copy(g.bytes(ramBase+ramSize-3, 3), "end")
	got := make([]byte, 4)
	if err := g.dev.readICM(ramSize-3, got); err != nil || string(got) != "end"+string(g.ram[:1]) {
		t.Errorf("read %q, %v across two blocks", got, err)
	}
	g.do(cmdUnmapICM, args{param: ramSize, modifier: 1})
	if err := g.dev.readICM(ramSize-3, got); statusOf(err) != statusICMError {
		t.Errorf("a read of a page that was unmapped gave %v", err)
	}
}

func TestAFatalErrorLastsUntilAReset(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	g.dev.context.Inject(adapter.Event{Type: adapter.DeviceFatal, Cause: "it has overheated"})
	if g.read32(pci.BAR0, errorBufferOffset) == 0 {
		t.Error("the error buffer is empty")
	}
	g.refused(cmdNop, args{}, statusInternalError, "must be reset after its fatal error: it has overheated")
	g.load()
	if g.read32(pci.BAR0, errorBufferOffset) != 0 {
		t.Error("the error buffer has outlasted the reset")
	}
}

func TestARemovedCardReadsAsOnes(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	g.dev.adapter.Unplug("it was pulled")
	g.wantNoObjects()
	g.reset()
	if g.read32(pci.Config, 0) != 0xffffffff || g.read32(pci.BAR0, errorBufferOffset) != 0xffffffff {
		t.Error("the card still answers")
	}
	g.dev.adapter.Replug()
	if g.read32(pci.BAR0, errorBufferOffset) == 0 {
		t.Error("a driver that has missed the removal would never learn of it")
	}
	g.load()
}
