// Package providertest stands in for uverbs and for a program's memory in the tests of drivers.
package providertest

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/arena"
	"github.com/softib/softib/internal/why"
)

// NewArena returns an arena that is closed when the test ends.
func NewArena(t testing.TB) *arena.Arena {
	a, err := arena.New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return a
}

type unobserved struct{}

func (unobserved) TokensWentStale() {}
func (unobserved) Refused(error)    {}

// NewDoorbell returns the doorbell of a file that no shim uses.
func NewDoorbell(t testing.TB) *linux.Doorbell {
	file := new(linux.Base)
	doorbell := linux.NewDoorbell(file, func(uint32) {})
	description, programEnd, err := linux.Describe(file, unobserved{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	unix.Close(programEnd)
	t.Cleanup(description.Close)
	return doorbell
}

// NewFile opens a context on an adapter with two ports, whose loop never runs. A warning fails the test.
func NewFile(t testing.TB, m model.Model) *provider.File {
	f := fabric.New(loop.NewVirtual(), fabric.InfiniBand)
	node := f.AddNode(fabric.NodeInfo{Kind: fabric.Adapter, GUID: 1 << 8, Name: "a"}, 2)
	a := adapter.NewDriver(f).Attach(node, "softib0", m)
	return &provider.File{
		Adapter:  a,
		Context:  a.Open(adapter.Client{Program: &why.Program{}, OnEvent: func(adapter.Event) {}}),
		Arena:    NewArena(t),
		Doorbell: NewDoorbell(t),
		Warn:     func(text string) { t.Error(text) },
	}
}

// Memory is a program's memory from address 0. An access beyond it fails the test.
type Memory struct {
	memory.Space
	t     testing.TB
	Bytes []byte
	// BeforeWrite is called before each piece is written.
	BeforeWrite func()
}

// NewMemory returns size bytes of zeros.
func NewMemory(t testing.TB, size int) *Memory {
	return &Memory{t: t, Bytes: make([]byte, size), BeforeWrite: func() {}}
}

func (m *Memory) at(p memory.Piece) []byte {
	if p.Addr+uint64(len(p.Data)) > uint64(len(m.Bytes)) {
		m.t.Fatalf("%d bytes at %#x are in no ring", len(p.Data), p.Addr)
	}
	return m.Bytes[p.Addr:]
}

// Read implements memory.Space.
func (m *Memory) Read(pieces []memory.Piece) (int, error) {
	for _, p := range pieces {
		copy(p.Data, m.at(p))
	}
	return len(pieces), nil
}

// Write implements memory.Space.
func (m *Memory) Write(pieces []memory.Piece) (int, error) {
	for _, p := range pieces {
		m.BeforeWrite()
		copy(m.at(p), p.Data)
	}
	return len(pieces), nil
}
