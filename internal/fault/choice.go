package fault

import (
	"fmt"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/seed"
)

// rule is a spec at work in a fabric.
type rule struct {
	spec
	id     ID
	text   string
	scope  scope
	peers  scope // of the key peer; for a partition, its other side
	starts loop.Time

	seed   seed.Seed
	series map[seriesKey]*series
	record *RuleRecord // nil unless the run is recorded
	script *ruleScript // nil unless it is replayed

	matched, fired uint64
	timer          loop.Timer         // of a timed fault's next time
	pending        map[*effect]uint64 // what removing the rule ends, and in which order
	effects        uint64             // how many it has had
	busy           bool               // a timed fault is due or lasting
	removed        bool
	noises         map[*fabric.Port]*noise // while a cable is dirty, by the port that receives them
	isRetrained    bool                    // a retrain rule is holding its links' rate down
	quietUntil     loop.Time               // when its next loss is recorded
}

// String names the rule in explanations.
func (r *rule) String() string { return nameRule(r.text) }

func nameRule(text string) string { return fmt.Sprint("the fault rule ", text) }

// picks counts one more match, and says whether the rule acts on it. The caller counts it as fired.
func (r *rule) picks(now loop.Time, at site) bool {
	if r.script != nil {
		r.matched++
		return at.script.picks(at.number, r.drawsLot(at))
	}
	if now < r.starts || r.kind == dirty && r.noises == nil {
		return false
	}
	r.matched++
	switch {
	case r.matched <= r.skip, r.isExhausted():
		return false
	case r.nth != 0 && (r.matched-r.skip)%r.nth != 0:
		return false
	}
	return r.drawsLot(at)
}

func (r *rule) drawsLot(at site) bool {
	if r.kind == dirty {
		return at.draw.Fraction() < chanceOfDamage(r.bitErrorRate, at.octets)
	}
	return r.rate == 0 || at.draw.Fraction() < r.rate
}

// delayAt returns how long a delay rule holds a packet.
func (r *rule) delayAt(at site) time.Duration {
	jitter := (2*at.draw.Named("jitter").Fraction() - 1) * float64(r.jitter)
	return max(0, r.time+time.Duration(jitter))
}

// isExhausted applies count, which is 1 unless given for nth and for a timed fault that does not repeat.
func (r *rule) isExhausted() bool {
	if r.count == 0 && (r.nth != 0 || r.isTimedFault() && r.period == 0 && r.rate == 0) {
		return r.fired > 0
	}
	return r.count != 0 && r.fired >= r.count
}

// IsRandom reports whether a rule's choices depend on the seed. It is false for a text that is no rule.
func IsRandom(rule string) bool {
	s, _ := parse(rule)
	return s.rate != 0 && s.rate != 1 || s.jitter != 0 || s.kind == dirty
}
