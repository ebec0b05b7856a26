package fault

import (
	"fmt"
	"slices"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/work"
)

const (
	// maxRecorded bounds the entries and numbers of a record.
	maxRecorded = 1 << 16
	// maxFailures is how many of a run's first failures are recorded.
	maxFailures = 256
	// maxMomentPrograms is how many programs' progress a Moment has.
	maxMomentPrograms = 64
)

// Record says what the rules did to the programs in one run. It is part of the format of replay files.
type Record struct {
	Rules    []*RuleRecord `yaml:"rules"`
	Failures []Failure     `yaml:"failures,omitempty"`
	// Truncated says that the rules did more than a record holds.
	Truncated bool `yaml:"truncated,omitempty"`
}

// RuleRecord says where one rule acted.
type RuleRecord struct {
	Rule    string   `yaml:"rule"`
	Acted   []*Acted `yaml:"acted,omitempty"`
	Moments []Moment `yaml:"moments,omitempty"`
}

// Acted says which members of a series a rule acted on. A rule that counts has each one's number.
// Any other has only the first and the last, since the seed decides what it does between them.
type Acted struct {
	On   string   `yaml:"series"`
	At   []uint64 `yaml:"at,omitempty,flow"`
	From uint64   `yaml:"from,omitempty"`
	To   uint64   `yaml:"to,omitempty"`
}

// Moment says how far the programs had come when a timed fault was set off.
type Moment struct {
	// Steps has each program's count of calls and work requests.
	Steps map[string]uint64 `yaml:"steps,omitempty,flow"`
	// Idle is the time since the latest of those steps.
	Idle time.Duration `yaml:"idle"`
	// Failures counts those that had come before.
	Failures int `yaml:"failures,omitempty"`
}

// Failure is a call that a rule made fail, or a work request that failed for any reason but a flush.
type Failure struct {
	On     string `yaml:"series"`
	Number uint64 `yaml:"number"`
	Result string `yaml:"result"`
	// Loss is set if the request ran out of retries because of a rule.
	Loss *Loss `yaml:"loss,omitempty,flow"`
}

func (f Failure) String() string {
	return fmt.Sprintf("number %d of %s, with %s", f.Number, f.On, f.Result)
}

func (f Failure) is(other Failure) bool {
	return f.On == other.On && f.Number == other.Number && f.Result == other.Result
}

// Loss says how many packets had crossed a connection when its retries ran out. Which packets
// a rule loses on the way there depends on timing, so a replay steers the connection to these counts.
type Loss struct {
	Rule         string `yaml:"rule"`
	Acknowledged int    `yaml:"acknowledged"`
	// Arrived counts those that the peer had taken, acknowledged or not.
	Arrived int `yaml:"arrived"`
	// Received counts those that had come from the peer, if that is known.
	Received *int `yaml:"received,omitempty"`
	// Answered counts those of them whose acknowledgement had reached the peer.
	Answered int `yaml:"answered,omitempty"`
}

// recorder keeps a Record. Its methods do nothing if it is nil.
type recorder struct {
	Record
	size int

	counts   map[seriesKey]uint64
	steps    map[party]uint64 // by program
	lastStep loop.Time
	// blame has the rule that acted on a requester's last try, or that made it fail.
	blame map[party]lastTry
}

type lastTry struct {
	rule         string
	acknowledged int
	failed       bool
}

// StartRecording must come before any rule is added.
func (in *Injector) StartRecording() {
	in.recorder = &recorder{counts: map[seriesKey]uint64{}, steps: map[party]uint64{}, blame: map[party]lastTry{}, lastStep: in.loop.Now()}
}

// Record returns what has been recorded. The rules go on changing it, so it must not leave the loop.
func (in *Injector) Record() *Record {
	if in.recorder == nil {
		return nil
	}
	return &in.recorder.Record
}

// hasRoom takes room for n more entries.
func (rec *recorder) hasRoom(n int) bool {
	if rec == nil {
		return false
	}
	rec.size += n
	rec.Truncated = rec.size > maxRecorded
	return !rec.Truncated
}

func (rec *recorder) addRule(r *rule) {
	if rec.hasRoom(1) {
		r.record = &RuleRecord{Rule: r.text}
		rec.Rules = append(rec.Rules, r.record)
	}
}

func (rec *recorder) noteAction(r *rule, at site) {
	if at.acted == nil {
		if !rec.hasRoom(1) {
			return
		}
		at.acted = &Acted{On: at.name}
		r.record.Acted = append(r.record.Acted, at.acted)
	}
	a := at.acted
	switch {
	case r.nth != 0 || r.count != 0 || r.isTimedFault():
		if rec.hasRoom(1) {
			a.At = append(a.At, at.number)
		}
	case a.From == 0:
		a.From, a.To = at.number, at.number
	default:
		a.From, a.To = min(a.From, at.number), max(a.To, at.number)
	}
}

func (rec *recorder) noteMoment(r *rule, now loop.Time) {
	if rec == nil || !rec.hasRoom(1+min(len(rec.steps), maxMomentPrograms)) {
		return
	}
	m := Moment{Steps: map[string]uint64{}, Idle: now.Sub(rec.lastStep), Failures: len(rec.Failures)}
	for program, steps := range rec.steps {
		if len(m.Steps) < maxMomentPrograms {
			m.Steps[program.String()] = steps
		}
	}
	r.record.Moments = append(r.record.Moments, m)
}

// noteLastTry remembers that a rule has acted on a packet without which a request fails.
func (rec *recorder) noteLastTry(r *rule, f *flow) {
	if rec != nil && f.requester != nil && f.position.IsLastTry && len(rec.blame) < maxSeries {
		rec.blame[partyOfQP(f.requester)] = lastTry{rule: r.text, acknowledged: f.position.Acknowledged}
	}
}

// countStep counts a program's call or work request, and returns its number in its series.
func (in *Injector) countStep(key seriesKey, kind UseKind) uint64 {
	if kind == Call {
		in.survey.count(Call, key.from, key.what, 1)
	}
	rec := in.recorder
	if rec == nil || key.from.program == "" {
		return 0
	}
	if len(rec.counts) == maxSeries {
		clear(rec.counts)
		clear(rec.steps)
	}
	rec.lastStep = in.loop.Now()
	rec.steps[key.from.owner()]++
	rec.counts[key]++
	return rec.counts[key]
}

func (in *Injector) describeFailure(qp *adapter.QP, c *work.Completion) Failure {
	key := queueOf(qp, c.Opcode)
	f := Failure{On: key.String(), Number: in.recorder.counts[key], Result: c.Status.String()}
	if key.what == sends {
		f.Number = uint64(qp.Position().Completed)
		f.Result += " for a " + operationOfWork[c.Opcode].String()
	}
	if c.Status == work.RetryExceeded {
		f.Loss = in.describeLoss(qp)
	}
	return f
}

// describeLoss returns nil unless a rule is the reason why the retries ran out. Any other
// reason is left to the programs in a replay, so that one which has been mended can pass.
func (in *Injector) describeLoss(qp *adapter.QP) *Loss {
	own, peer := qp.Position(), peerOf(qp)
	loss := &Loss{Rule: in.blameFor(qp, peer), Acknowledged: own.Acknowledged, Arrived: own.Acknowledged}
	if loss.Rule == "" {
		return nil
	}
	if len(in.recorder.blame) < maxSeries {
		in.recorder.blame[partyOfQP(qp)] = lastTry{rule: loss.Rule, failed: true}
	}
	if peer != nil && peer.State() >= adapter.RTS {
		loss.Arrived = max(loss.Arrived, own.Index(peer.ExpectedPSN()))
		loss.Received = new(max(0, peer.Position().Index(qp.ExpectedPSN())))
		loss.Answered = min(peer.Position().Acknowledged, *loss.Received)
	}
	return loss
}

// blameFor returns the text of the rule that has cut a queue pair off from its peer, which may be nil.
func (in *Injector) blameFor(qp, peer *adapter.QP) string {
	try, blamed := in.recorder.blame[partyOfQP(qp)]
	if blamed && try.acknowledged == qp.Position().Acknowledged {
		return try.rule
	}
	if peer != nil && in.recorder.blame[partyOfQP(peer)].failed {
		return in.recorder.blame[partyOfQP(peer)].rule
	}
	lasting := slices.IndexFunc(in.rules, func(r *rule) bool { return r.busy && r.kind != retrain })
	if lasting >= 0 {
		return in.rules[lasting].text
	}
	return ""
}

func (in *Injector) noteFailure(f Failure) {
	rec := in.recorder
	if rec != nil && len(rec.Failures) < maxFailures {
		rec.Failures = append(rec.Failures, f)
	}
	in.replay.noteFailure(f)
}
