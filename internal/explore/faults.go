package explore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/softib/softib/internal/fault"
)

// Fault is a rule that strikes one place.
type Fault struct {
	Rule string
	// Class is the rule without its place. Faults of one class are likely to reach the same code.
	Class string
	use   fault.Use
	nth   uint64
}

// effect is one way to strike a use.
type effect struct {
	rule   string
	places int // how many of the use's members to try; with 0 the rule strikes them all at once
}

// How many members of a use are tried. Programs go wrong at a particular call, but treat all their requests alike.
const (
	everyCall = 32
	many      = 8
	few       = 3
)

// Only what a cluster can do to a correct program is tried. Libraries abort on purpose at a status such as loc_prot_err.
func effectsOf(use fault.Use, all []fault.Use) []effect {
	opcode := ",opcode=" + use.What
	if use.What == "" {
		opcode = ""
	}
	opcode += transportKey(use, all)
	switch use.Kind {
	case fault.Call:
		return []effect{{"fail,verb=" + use.What + ",errno=" + errnoOf(use.What), everyCall}}
	case fault.ReliableRequest, fault.UnreliableRequest:
		return requestEffects(use, opcode)
	case fault.Completion:
		return []effect{{"hold,time=200ms" + opcode, few}}
	case fault.ReliablePacket:
		return packetEffects(use, opcode)
	case fault.UnreliablePacket:
		sent := ",direction=out" + opcode
		return []effect{{"drop" + sent, many}, {"duplicate" + sent, few}, {"reorder,time=200ms" + sent, few}}
	case fault.Message:
		return messageEffects(use)
	case fault.Query:
		return []effect{{"drop,class=sa,direction=out", 0}}
	case fault.Cable:
		return []effect{{"link-down,class=data", few}, {"link-down,for=100ms,class=data", few}}
	case fault.Node:
		if slices.ContainsFunc(all, func(other fault.Use) bool { return other.Kind == fault.Node && other.Where != use.Where }) {
			return []effect{{"crash,class=data", few}, {"freeze,for=1s,class=data", 1}, {"isolate,for=1s,class=data", 1}}
		}
	}
	return nil
}

func errnoOf(verb string) string {
	switch {
	case strings.HasPrefix(verb, "de"):
		return "EBUSY"
	case strings.HasPrefix(verb, "modify_"):
		return "EINVAL"
	case verb == "rdma_bind_addr", verb == "rdma_listen":
		return "EADDRINUSE"
	}
	return "ENOMEM"
}

// transports has, for each kind of use that is of one transport, its key and the like kind of the other transport.
var transports = map[fault.UseKind]struct {
	key   string
	other fault.UseKind
}{
	fault.ReliableRequest:   {",transport=reliable", fault.UnreliableRequest},
	fault.UnreliableRequest: {",transport=unreliable", fault.ReliableRequest},
	fault.ReliablePacket:    {",transport=reliable", fault.UnreliablePacket},
	fault.UnreliablePacket:  {",transport=unreliable", fault.ReliablePacket},
}

// transportKey keeps a fault to the transport that can have it, if a program uses both, as UCX does.
func transportKey(use fault.Use, all []fault.Use) string {
	t := transports[use.Kind]
	if countOf(all, fault.Use{Kind: t.other, Where: use.Where, What: use.What}) == 0 {
		return ""
	}
	return t.key
}

func requestEffects(use fault.Use, opcode string) []effect {
	isReliable := use.Kind == fault.ReliableRequest
	status := func(name string) string { return "complete,status=" + name + opcode }
	switch {
	case use.What == "":
		return nil // no rule chooses just these, and they put nothing on a link
	case use.What == "recv" && isReliable:
		return []effect{{status("wr_flush_err"), many}, {status("general_err"), 1}}
	case use.What == "recv": // a stranger may send a datagram that is too long
		return []effect{{status("wr_flush_err"), many}, {status("loc_len_err"), 1}}
	case !isReliable:
		return []effect{{status("general_err"), few}}
	case use.What == "send":
		return []effect{{status("retry_exc_err"), many}, {status("rnr_retry_exc_err"), few}}
	}
	return []effect{{status("retry_exc_err"), many}, {status("rem_access_err"), few}}
}

// packetEffects also has the events, which need a packet to say when they come.
func packetEffects(use fault.Use, opcode string) []effect {
	if use.What == "" {
		return nil
	}
	sent := ",direction=out" + opcode
	return []effect{
		{"drop" + sent, few},
		{"event,type=qp_fatal" + sent, 1}, {"event,type=device_fatal" + sent, 1}, {"event,type=comp" + sent, 1},
	}
}

func messageEffects(use fault.Use) []effect {
	sent := ",direction=out,message=" + use.What
	effects := []effect{{"delay,time=200ms" + sent, few}, {"duplicate" + sent, 1}, {"drop" + sent, few}}
	timeout := "timeout,message=" + use.What
	if fault.Check(timeout) == nil {
		effects = slices.Insert(effects, 0, effect{timeout, few})
	}
	return effects
}

// spread returns up to n of the numbers from 1 to count. The ends come first, since programs
// treat those apart, and then each number that is furthest from those before it.
func spread(count uint64, n int) []uint64 {
	if n == 1 {
		return []uint64{(count + 1) / 2}
	}
	numbers := []uint64{1}
	add := func(number uint64) {
		if number >= 1 && number <= count && len(numbers) < n && !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	add(count)
	add((count + 1) / 2)
	add(2)
	add(count - 1)
	for parts := uint64(4); len(numbers) < n && parts < 4*count; parts *= 2 {
		for i := uint64(1); i < parts; i += 2 {
			add(i*count/parts + 1)
		}
	}
	return numbers
}

// faultsFor lists the faults that can strike the uses, the most different first: one of each class
// before a second of any, one program before another's place, and one kind of use after another.
func faultsFor(uses []fault.Use) []Fault {
	type ranked struct {
		Fault
		place, subject, class int
	}
	var all []ranked
	subjects, classRanks, classes := map[string]int{}, map[string]int{}, map[fault.UseKind]int{}
	for _, use := range uses {
		for _, e := range effectsOf(use, uses) {
			if subjects[e.rule] == 0 {
				classRanks[e.rule] = classes[use.Kind]
				classes[use.Kind]++
			}
			for place, f := range e.faults(use) {
				all = append(all, ranked{f, place, subjects[e.rule], classRanks[e.rule]})
			}
			subjects[e.rule]++
		}
	}
	slices.SortStableFunc(all, func(a, b ranked) int {
		return cmp.Or(a.place+a.subject-b.place-b.subject, a.place-b.place, a.class-b.class)
	})
	faults := make([]Fault, len(all))
	for i := range all {
		faults[i] = all[i].Fault
	}
	return faults
}

func (e effect) faults(use fault.Use) (faults []Fault) {
	if e.places == 0 {
		return []Fault{{Rule: e.rule + "," + use.Where, Class: e.rule, use: use}}
	}
	count := use.Count
	if use.Kind == fault.Cable || use.Kind == fault.Node { // how many ACKs there are depends on timing
		count -= count / 4
	}
	for _, nth := range spread(count, e.places) {
		faults = append(faults, e.at(use, nth))
	}
	return faults
}

func (e effect) at(use fault.Use, nth uint64) Fault {
	return Fault{Rule: fmt.Sprintf("%s,%s,nth=%d", e.rule, use.Where, nth), Class: e.rule, use: use, nth: nth}
}
