package why

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/softib/softib/internal/wire"
)

// Kind sorts entries by how the program learnt of them.
type Kind string

// The kinds. The first four, and Bug, are also printed on the program's stderr as they happen.
const (
	Completion Kind = "completion" // a work request ended in error
	Event      Kind = "event"      // an asynchronous error
	Warning    Kind = "warning"    // nothing failed yet, but the program is stuck or at risk
	Violation  Kind = "strict"     // the program broke a rule that only --strict enforces
	Refusal    Kind = "refusal"    // a call failed; libraries also probe this way
	Flush      Kind = "flush"      // requests were flushed because of an earlier error, or on purpose
	Drop       Kind = "drop"       // packets were dropped, and neither end was notified
	Forgiven   Kind = "forgiven"   // something succeeded only because softib waited for a program that the machine had held up
	Bug        Kind = "bug"        // softib itself has failed, so what followed cannot be trusted
	Stack      Kind = "stack"      // the stack trace of a Bug
)

// Entry is one thing that went wrong, and its cause.
type Entry struct {
	Serial  uint64    `json:"serial"` // from 1; a repeat gets a new one
	Time    time.Time `json:"time"`   // of the latest repeat
	Kind    Kind      `json:"kind"`
	Node    string    `json:"node,omitempty"`
	Program string    `json:"program,omitempty"`
	PID     int       `json:"pid,omitempty"`
	QP      wire.QPN  `json:"qp,omitempty"`
	Text    string    `json:"text"`
	Count   int       `json:"count"`
}

// String returns the entry as one line that is safe to show on a terminal.
func (e Entry) String() string {
	who := e.Node
	if e.QP != 0 {
		who += " qp " + e.QP.String()
	}
	if e.Program != "" {
		who += fmt.Sprintf(" (%s, pid %d)", e.Program, e.PID)
	}
	line := e.Text
	if who != "" {
		line = strings.TrimSpace(who) + ": " + line
	}
	if e.Count > 1 {
		line += fmt.Sprintf(" (%d times)", e.Count)
	}
	return Printable(line)
}

// Printable escapes what a terminal would act on, so that users' text stays text.
func Printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

const (
	logSize      = 1000
	repeatWindow = 8 // how far back a repeat is looked for
)

// Log holds the most recent entries. The zero value is ready; the loop owns it.
type Log struct {
	// OnBug, if set, is called for each recovered panic, and must not block.
	OnBug func(e Entry, stack string)

	entries, violations []Entry
	bugs                Bugs
	serial              uint64
}

// Record adds an entry about a program, which may be nil, and one of its queue pairs, which may be 0.
func (l *Log) Record(p *Program, kind Kind, qp wire.QPN, text string) {
	l.serial++
	e := Entry{Serial: l.serial, Time: time.Now(), Kind: kind, QP: qp, Text: text, Count: 1}
	if p != nil {
		e.Node, e.Program, e.PID = p.Node, p.Name, p.PID
		if p.Notify != nil && (kind == Completion || kind == Event || kind == Warning || kind == Violation || kind == Bug) {
			p.Notify(e)
		}
	}
	if kind == Violation {
		l.noteViolation(p, e)
	}
	for i := len(l.entries) - 1; i >= max(0, len(l.entries)-repeatWindow); i-- {
		old := l.entries[i]
		if old.Text == e.Text && old.QP == e.QP && old.PID == e.PID && old.Node == e.Node && old.Kind == e.Kind {
			e.Count += old.Count
			l.entries = slices.Delete(l.entries, i, i+1)
			break
		}
	}
	if len(l.entries) == logSize {
		l.entries = l.entries[1:]
	}
	l.entries = append(l.entries, e)
}

// Entries returns a copy of the log, oldest first.
func (l *Log) Entries() []Entry { return slices.Clone(l.entries) }

// After returns a copy of the entries that have come since the one with a serial number.
func (l *Log) After(serial uint64) []Entry {
	return slices.DeleteFunc(l.Entries(), func(e Entry) bool { return e.Serial <= serial })
}

// Serial returns the serial number of the latest entry.
func (l *Log) Serial() uint64 { return l.serial }
