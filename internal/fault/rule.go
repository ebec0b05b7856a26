package fault

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const (
	// syntaxVersion is the value of the key "version". What a rule of this version means never changes.
	syntaxVersion = "1"
	maxRuleLength = 512
)

// kind is a rule's first word.
type kind string

const (
	drop      kind = "drop"
	delay     kind = "delay"
	reorder   kind = "reorder"
	duplicate kind = "duplicate"
	corrupt   kind = "corrupt"
	limit     kind = "limit"
	linkDown  kind = "link-down"
	dirty     kind = "dirty"
	retrain   kind = "retrain"
	counter   kind = "counter"
	partition kind = "partition"
	timeout   kind = "timeout"
	moveGIDs  kind = "move-gids"
	fail      kind = "fail"
	complete  kind = "complete"
	hold      kind = "hold"
	event     kind = "event"
	crash          = kind(Crash)
	freeze         = kind(Freeze)
	isolate        = kind(Isolate)
)

const (
	choiceKeys  = " rate nth after count version"
	requestKeys = " node peer port program instance qp opcode transport" + choiceKeys
	packetKeys  = " class message direction" + requestKeys
)

// grammar has each kind's keys, and the key that it cannot do without, with an example.
var grammar = map[kind]struct{ keys, needs string }{
	drop:      {keys: packetKeys},
	delay:     {"time jitter" + packetKeys, "time=5ms"},
	reorder:   {keys: "time" + packetKeys},
	duplicate: {keys: packetKeys},
	corrupt:   {keys: packetKeys},
	limit:     {"bandwidth" + packetKeys, "bandwidth=100Mbit"},
	linkDown:  {"for every" + packetKeys, "node=node2"},
	dirty:     {"ber for node port direction class after version", "ber=1e-9"},
	retrain:   {"width speed by for every" + packetKeys, "node=node2"},
	counter:   {"name add every" + packetKeys, "name=symbol_error"},
	partition: {"for every node peer opcode class message" + choiceKeys, "node=node1+node2"},
	timeout:   {"message node port" + choiceKeys, "message=req"},
	moveGIDs:  {keys: "for every" + packetKeys},
	fail:      {"verb errno node port program instance qp" + choiceKeys, "verb=reg_mr"},
	complete:  {"status" + requestKeys, "status=rem_access_err"},
	hold:      {keys: "time" + requestKeys},
	event:     {"type for every" + packetKeys, "type=qp_fatal"},
	crash:     {"for every" + packetKeys, "node=node2"},
	freeze:    {"for every" + packetKeys, "node=node2"},
	isolate:   {"for every" + packetKeys, "node=node2"},
}

// spec is what a rule's text says.
type spec struct {
	kind kind

	// What it matches. The zero values match everything.
	node      string
	peer      string
	program   string
	instance  int
	port      int
	direction direction
	qp        wire.QPN
	opcode    operation
	transport reliability
	class     class
	message   mad.Attribute // of the CM's class

	// Which of the matches it picks.
	rate      float64
	nth       uint64
	skip      uint64
	afterTime time.Duration
	count     uint64

	// What it does.
	time, jitter     time.Duration
	duration, period time.Duration
	bitsPerSecond    float64
	verb             string // an adapter.Verb or an rdmacm.Call
	errno            syscall.Errno
	status           work.Status
	event            eventType
	bitErrorRate     float64
	best             wire.Rate // that a link retrains to; a part that is 0 stays as it is
	byPort           bool      // it is the port's settings that lower the rate, and not the cable
	counter          string
	add              uint64
}

// Check reports what is wrong with a rule, as far as that shows without a fabric.
func Check(rule string) error {
	_, err := parse(rule)
	return err
}

func parse(text string) (spec, error) {
	if len(text) > maxRuleLength {
		return spec{}, fmt.Errorf("a fault rule is at most %d bytes, and this one has %d", maxRuleLength, len(text))
	}
	s, err := parseWords(strings.Split(text, ","))
	if err != nil {
		return spec{}, fmt.Errorf("fault rule %q: %w", text, err)
	}
	return s, nil
}

func parseWords(words []string) (s spec, err error) {
	for i := range words {
		words[i] = strings.TrimSpace(words[i])
	}
	// The version comes first, since another version may have other words.
	for _, word := range words {
		version, found := strings.CutPrefix(word, "version=")
		if found && version != syntaxVersion {
			return s, fmt.Errorf("this softib reads version %s, not %q", syntaxVersion, version)
		}
	}
	s.kind = kind(words[0])
	g, known := grammar[s.kind]
	if !known {
		return s, unknown("kind", words[0], slices.Sorted(maps.Keys(grammar)))
	}
	keys, given := strings.Fields(g.keys), map[string]bool{}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		switch {
		case !slices.Contains(keys, key):
			return s, unknown("key of "+words[0], key, keys)
		case value == "":
			return s, fmt.Errorf("%s needs a value, as in KIND,key=value", key)
		case given[key]:
			return s, fmt.Errorf("%s is given twice", key)
		}
		given[key] = true
		if err := s.set(key, value); err != nil {
			return s, fmt.Errorf("%s: %w", key, err)
		}
	}
	given["node"] = s.node != ""
	key, _, _ := strings.Cut(g.needs, "=")
	if key != "" && !given[key] {
		return s, fmt.Errorf("%s needs %s, as in %s,%s", s.kind, key, s.kind, g.needs)
	}
	if s.message != 0 && s.class == anyClass {
		s.class = class(mad.ClassCM)
	}
	return s, s.checkTogether()
}

// checkTogether refuses keys that contradict each other, or that nothing can match.
func (s *spec) checkTogether() error {
	onRequests := s.kind == complete || s.kind == hold
	switch {
	case s.direction != bothWays && s.node == "" && s.program == "":
		return errors.New("direction needs node or program")
	case s.peer != "" && s.node == "":
		return errors.New("peer needs node")
	case s.instance != 0 && s.program == "":
		return errors.New("instance needs program")
	case s.message != 0 && s.class != class(mad.ClassCM):
		return errors.New("message chooses among the connection manager's packets, so it cannot go with another class")
	case s.kind == timeout && !slices.ContainsFunc(cm.Messages, func(m cm.Message) bool { return m.Attribute() == s.message && m.IsRetried() }):
		return errors.New("only req, rep, dreq, sidr_req and lap wait for a response, so only they can time out")
	case s.class != anyClass && s.class != dataClass && s.program != "":
		return errors.New("a MAD is its node's, so program cannot go with a MAD class or a message")
	case s.class != anyClass && s.class != dataClass && s.choosesQPTraffic():
		return errors.New("transport, opcode and qp choose among programs' packets, so they cannot go with a MAD class")
	case onRequests && s.opcode > opReceive:
		return fmt.Errorf("%s takes the opcode of a work request: send, write, read, atomic or recv", s.kind)
	case !onRequests && s.opcode == opReceive:
		return errors.New("no packet has the opcode recv: a receive is filled by send")
	case s.kind == fail && (s.qp != 0 || s.port != 0) && !adapter.Verb(s.verb).TakesQP():
		return fmt.Errorf("%s is not called on a queue pair, so qp and port cannot choose it", s.verb)
	case s.kind == event && s.duration != 0 && !s.event.removes:
		return errors.New("of the events only device_removal lasts, so only it takes for")
	case s.kind == dirty && s.skip != 0:
		return errors.New("a cable gets dirty at a time, and not at a packet, as in after=2s")
	case s.kind == retrain && s.best == wire.Rate{}:
		return errors.New("retrain needs width or speed, as in retrain,port=node2:1,width=1x")
	case s.period != 0 && s.awaitsPackets():
		return errors.New("every goes by the clock, so it cannot go with keys that choose packets")
	case s.period != 0 && s.period < shortestPeriod:
		return fmt.Errorf("every is at least %v", shortestPeriod)
	case s.period != 0 && (s.duration >= s.period || s.duration == 0 && (!s.leavesLinksAlone() || s.event.removes)):
		return errors.New("every needs a shorter for, as in for=100ms,every=1s")
	}
	return nil
}

// isTimedFault tells the kinds that happen at a moment from those that work on each thing that they pick.
func (s *spec) isTimedFault() bool {
	switch s.kind {
	case linkDown, retrain, counter, moveGIDs, partition, event, crash, freeze, isolate:
		return true
	}
	return false
}

// leavesLinksAlone tells the timed faults that do not lose the packet that sets them off.
func (s *spec) leavesLinksAlone() bool { return s.kind == event || s.kind == counter }

// awaitsPackets reports whether a timed fault is set off by traffic, and not by the clock.
func (s *spec) awaitsPackets() bool {
	return s.rate != 0 || s.nth != 0 || s.skip != 0 || s.opcode != anyOperation || s.transport != anyTransport || s.class != anyClass ||
		s.direction != bothWays || s.peer != "" && s.kind != partition || (s.qp != 0 || s.program != "") && s.kind != event
}

func (s *spec) isInAdapter() bool {
	return s.kind == fail || s.kind == complete || s.kind == hold || s.kind == timeout
}

func (s *spec) watchesLinks() bool {
	return !s.isInAdapter() && (!s.isTimedFault() || s.awaitsPackets() || s.kind == partition)
}
