package why

import (
	"strconv"
	"testing"
)

func TestRepeatsAreCountedAndTextStaysText(t *testing.T) {
	var log Log
	told := 0
	p := &Program{Node: "node1", Name: "a\x1b[2J\nb", PID: 7, Notify: func(Entry) { told++ }}
	log.Record(p, Completion, 0x12, "it failed")
	log.Record(p, Refusal, 0, "no")
	log.Record(p, Completion, 0x12, "it failed")
	entries := log.Entries()
	if want := `node1 qp 0x12 (a\x1b[2J\nb, pid 7): it failed (2 times)`; len(entries) != 2 || entries[1].String() != want || told != 2 {
		t.Errorf("got %q, told %d times", entries, told)
	}
}

func TestTheOldestEntriesGo(t *testing.T) {
	var log Log
	for i := range logSize + 5 {
		log.Record(nil, Drop, 0, strconv.Itoa(i))
	}
	if entries := log.Entries(); len(entries) != logSize || entries[0].Text != "5" {
		t.Errorf("%d entries from %v", len(entries), entries[0])
	}
}

func TestEachProgramsFirstViolationIsKept(t *testing.T) {
	var log Log
	earlier, later := &Program{PID: 7}, &Program{PID: 7}
	log.Record(earlier, Violation, 0, "first")
	log.Record(earlier, Violation, 0, "second")
	log.Record(later, Violation, 0, "third")
	kept := log.Violations()
	if len(kept) != 2 || kept[0].Text != "first" || kept[1].Text != "third" {
		t.Errorf("got %v", kept)
	}
}
