package mad

// The attributes of performance management.
const (
	AttrSamplesControl        Attribute = 0x10
	AttrSamplesResult         Attribute = 0x11
	AttrPortCounters          Attribute = 0x12
	AttrRcvErrorDetails       Attribute = 0x15
	AttrXmitDiscardDetails    Attribute = 0x16
	AttrPortCountersExtended  Attribute = 0x1d
	AttrSamplesResultExtended Attribute = 0x1e
)

// AllPorts selects the sum over a switch's ports.
const AllPorts = 0xff

// What precedes the counters in PortCounters, its extended form and its details.
var (
	CountersPort            = Bits[int](8, 8)
	CountersSelect          = Bits[uint64](16, 16)
	CountersSelect2         = Bits[uint64](144, 8)
	CountersExtendedSelect2 = Bits[uint64](32, 32)
)

// SampleStatus is how far a sample has got.
type SampleStatus uint8

// The stages of a sample.
const (
	SampleDone SampleStatus = iota
	SampleStarted
	SampleRunning
)

// PortSamplesControl. Times are in ticks.
var (
	SamplesPort         = Bits[int](8, 8)
	SamplesTick         = Bits[uint8](16, 8)
	SamplesCounterWidth = Bits[uint8](29, 3)
	SamplesStatus       = Bits[SampleStatus](94, 2)
	SamplesStart        = Bits[uint32](224, 32)
	SamplesInterval     = Bits[uint32](256, 32)
	SamplesTag          = Bits[uint16](288, 16)
)

// SamplesMask says which quantities sampling counter i, of the first ten, can count.
func SamplesMask(i int) Field[uint8] { return Bits[uint8](34+3*i, 3) }

// SamplesSelect says which quantity sampling counter i counts.
func SamplesSelect(i int) Field[uint16] { return Bits[uint16](304+16*i, 16) }

// PortSamplesResult and its extended form.
var (
	ResultTag           = Bits[uint16](0, 16)
	ResultStatus        = Bits[SampleStatus](30, 2)
	ResultExtendedWidth = Bits[uint8](32, 2)
)

// ResultCounter is sampling counter i.
func ResultCounter(i int) Span { return Span{32 + 32*i, 32} }

// ResultExtendedCounter is sampling counter i in the extended result.
func ResultExtendedCounter(i int) Span { return Span{64 + 64*i, 64} }
