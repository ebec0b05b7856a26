package model

import (
	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/work"
)

// A feature is a field of ibv_devinfo by which a user can take something away from a model.
// None adds anything, since the model's provider would not know of it.
type feature struct {
	name   string
	value  func(*Model) uint64
	narrow func(*Model, uint64)
}

// The values of enum ibv_atomic_cap.
const atomicNone, atomicHCA = 0, 1

const lowWord = 1<<32 - 1

var features = []feature{
	{"atomic_cap", func(m *Model) uint64 { return uint64(m.AtomicCap()) }, (*Model).narrowAtomics},
	{
		"device_cap_flags", func(m *Model) uint64 { return uint64(m.Capabilities) & lowWord },
		func(m *Model, flags uint64) { m.withdraw(Capabilities(^flags & lowWord)) },
	},
	{
		"device_cap_flags_ex", func(m *Model) uint64 { return uint64(m.Capabilities) },
		func(m *Model, flags uint64) { m.withdraw(Capabilities(^flags &^ lowWord)) }, // providers may leave its low word empty
	},
	{"general_odp_caps", (*Model).GeneralODPCaps, (*Model).narrowODP},
	transportODP("rc_odp_caps", func(m *Model) *uint32 { return &m.ODP.RC }),
	transportODP("uc_odp_caps", func(m *Model) *uint32 { return &m.ODP.UC }),
	transportODP("ud_odp_caps", func(m *Model) *uint32 { return &m.ODP.UD }),
	transportODP("xrc_odp_caps", func(m *Model) *uint32 { return &m.ODP.XRC }),
}

func transportODP(name string, field func(*Model) *uint32) feature {
	return feature{name, func(m *Model) uint64 { return uint64(*field(m)) }, func(m *Model, caps uint64) { *field(m) &= uint32(caps) }}
}

// AtomicCap returns the model's enum ibv_atomic_cap. No model's atomics are atomic against the CPU.
func (m *Model) AtomicCap() uint32 {
	if m.Opcodes&work.AtomicOpcodes == 0 {
		return atomicNone
	}
	return atomicHCA
}

func (m *Model) narrowAtomics(level uint64) {
	if level == atomicNone {
		m.Opcodes &^= work.AtomicOpcodes | work.MaskedAtomicOpcodes | work.MaskedAtomic32Opcodes
		m.ODP.RC &^= abi.ODPAtomic
		m.ODP.XRC &^= abi.ODPAtomic
		m.withdraw(CapAtomicWrite)
	}
}

// GeneralODPCaps returns the bits of enum ibv_odp_general_caps.
func (m *Model) GeneralODPCaps() uint64 {
	switch {
	case !m.OnDemandPaging:
		return 0
	case m.ODP.Implicit:
		return abi.ODPSupported | abi.ODPImplicit
	}
	return abi.ODPSupported
}

func (m *Model) narrowODP(caps uint64) {
	m.ODP.Implicit = m.ODP.Implicit && caps&abi.ODPImplicit != 0
	if caps&abi.ODPSupported == 0 {
		m.OnDemandPaging, m.ODP = false, ODPCaps{}
	}
}

// opcodesOf has the opcodes that go when all of some capabilities have gone.
var opcodesOf = map[Capabilities]work.OpcodeSet{
	CapMemWindow:                             1 << work.BindWindow,
	CapMemMgtExtensions:                      1 << work.FastRegister,
	CapMemMgtExtensions | CapMemWindowType2B: work.InvalidateOpcodes,
	CapFlushGlobal:                           1 << work.Flush,
	CapAtomicWrite:                           1 << work.AtomicWrite,
}

// withdraw takes capabilities away, with all that depends on them.
func (m *Model) withdraw(lost Capabilities) {
	if lost&CapMemWindow != 0 {
		lost |= CapMemWindowType2B
		m.MaxMW = 0
	}
	lost &= m.Capabilities
	m.Capabilities &^= lost
	for capabilities, opcodes := range opcodesOf {
		if lost&capabilities != 0 && m.Capabilities&capabilities == 0 {
			m.Opcodes &^= opcodes
		}
	}
}

func featureNamed(name string) (_ feature, exists bool) {
	for _, f := range features {
		if f.name == name {
			return f, true
		}
	}
	return feature{}, false
}

// Lacks reports whether a value that SetLimit was given asks for a feature that the model does not have.
func (m *Model) Lacks(name string, value uint64) bool {
	f, exists := featureNamed(name)
	if name == "atomic_cap" { // a level, not a set
		return value > f.value(m)
	}
	return exists && value&^f.value(m) != 0
}
