package pma

import (
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
)

const (
	sampleCounters = 5

	tick     = fabric.XmitWaitTick
	tickCode = uint8(tick/(4*time.Nanosecond)) - 1 // one less than the tick in periods of 4 ns

	width32           = 4
	extendedWidth64   = 2
	mandatoryQuantity = 1 // a counter's mask: it counts any of the five in sampled
)

// sampled gives the quantity for each value of a counter's select field.
var sampled = [...]quantity{nothing, xmitData, rcvData, xmitPackets, rcvPackets, xmitWait}

func nothing(*fabric.Counters) uint64 { return 0 }

// sampler is a node's one sampling mechanism. It counts on one port for an interval.
type sampler struct {
	port            *fabric.Port
	start, interval uint32 // ticks
	tag             uint16
	selects         [sampleCounters]uint16
	status          mad.SampleStatus
	first           fabric.Counters
	results         [sampleCounters]uint64
	timer           loop.Timer
}

func (a *Agents) sampler(at *fabric.Port) *sampler {
	s := a.samplers[at.Node]
	if s == nil {
		s = &sampler{port: at}
		s.timer.Fire = s.advance
		a.samplers[at.Node] = s
	}
	return s
}

// control answers PortSamplesControl. A Set is ignored while a sample is under way
// (pma_set_portsamplescontrol), and the tag in the response shows which manager started that sample.
func (s *sampler) control(at *fabric.Port, set bool, data []byte) mad.Status {
	p := at.Select(fabric.PortNum(mad.SamplesPort.Get(data)))
	if p == nil {
		return mad.StatusInvalidValue
	}
	if set && s.status == mad.SampleDone && !s.begin(p, data) {
		return mad.StatusInvalidValue
	}
	if s.status != mad.SampleDone {
		p = s.port
	}
	clear(data)
	mad.SamplesPort.Set(data, int(p.Num))
	mad.SamplesTick.Set(data, tickCode)
	mad.SamplesCounterWidth.Set(data, width32)
	mad.SamplesStatus.Set(data, s.status)
	mad.SamplesStart.Set(data, s.start)
	mad.SamplesInterval.Set(data, s.interval)
	mad.SamplesTag.Set(data, s.tag)
	for i, selected := range s.selects {
		mad.SamplesMask(i).Set(data, mandatoryQuantity)
		mad.SamplesSelect(i).Set(data, selected)
	}
	return mad.StatusOK
}

func (s *sampler) begin(p *fabric.Port, data []byte) (valid bool) {
	var selects [sampleCounters]uint16
	for i := range selects {
		selects[i] = mad.SamplesSelect(i).Get(data)
		if int(selects[i]) >= len(sampled) {
			return false
		}
	}
	s.port, s.selects, s.results, s.status = p, selects, [sampleCounters]uint64{}, mad.SampleStarted
	s.start, s.interval, s.tag = mad.SamplesStart.Get(data), mad.SamplesInterval.Get(data), mad.SamplesTag.Get(data)
	p.Node.Fabric.Loop.Set(&s.timer, time.Duration(s.start)*tick)
	return true
}

func (s *sampler) advance() {
	if s.status == mad.SampleStarted {
		s.status, s.first = mad.SampleRunning, s.port.Counters
		s.port.Node.Fabric.Loop.Set(&s.timer, time.Duration(s.interval)*tick)
		return
	}
	s.status = mad.SampleDone
	for i, selected := range s.selects {
		s.results[i] = sampled[selected](&s.port.Counters) - sampled[selected](&s.first)
	}
}

// putResult follows pma_get_portsamplesresult and pma_get_portsamplesresult_ext.
func (s *sampler) putResult(extended bool, data []byte) {
	clear(data)
	mad.ResultTag.Set(data, s.tag)
	mad.ResultStatus.Set(data, s.status)
	counter := mad.ResultCounter
	if extended {
		counter = mad.ResultExtendedCounter
		mad.ResultExtendedWidth.Set(data, extendedWidth64)
	}
	for i, result := range s.results {
		counter(i).SetUint(data, min(result, counter(i).Max()))
	}
}
