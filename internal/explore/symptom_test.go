package explore

import (
	"strings"
	"testing"
)

// symptomOf takes a stack, innermost first. A frame is FUNCTION, LIBRARY/FUNCTION, or ENTRY+OFFSET if it has no name.
func symptomOf(how, stack string) Symptom {
	thread := Thread{Program: "app", IsAsleep: how == "sleeps"}
	for _, word := range strings.Fields(stack) {
		f := Frame{Function: word, Place: word, IsOwn: true}
		f.Entry, _, _ = strings.Cut(word, "+")
		library, _, isInLibrary := strings.Cut(word, "/")
		if isInLibrary {
			f.Library = library
		}
		thread.Stack = append(thread.Stack, f)
	}
	if how == "aborts" {
		return Symptom{Outcome: Crash, Detail: "SIGABRT", Threads: []Thread{thread}}
	}
	return Symptom{Outcome: Hang, Threads: []Thread{thread}}
}

func TestWhichStacksHaveOneCause(t *testing.T) {
	for _, c := range []struct {
		how, first, second string
		want               bool
	}{
		{"sleeps", "a0+4 main", "a0+9 main", true},
		{"sleeps", "a0+4 main", "b0+4 main", false},
		{"sleeps", "serve main", "main", false},
		{"spins", "now serve main", "serve main", true},
		{"spins", "ucs/lock ucp/progress ucp/flush run main", "uct/poll ucp/progress ucp/flush run main", true},
		{"spins", "ucp/progress connect main", "ucp/progress run main", false},
		{"spins", "mpi/poll mpi/Wait main", "mpi/spin mpi/Barrier main", false},
		{"aborts", "die send main", "die send retry main", true},
		{"aborts", "die send main", "die receive main", false},
		{"aborts", "ucs/fatal ucs/format uct/poll ucp/flush main", "ucs/fatal ucs/format uct/poll run main", true},
		{"aborts", "ucs/fatal ucs/format uct/poll main", "ucs/fatal ucs/format uct/post main", false},
	} {
		a, b := symptomOf(c.how, c.first), symptomOf(c.how, c.second)
		if a.hasCauseOf(b) != c.want || b.hasCauseOf(a) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestDetailsShowWhatMatters(t *testing.T) {
	const rule, repeat = "drop,nth=1", "softib run -- sh -c 'one\n  two'"
	f := Finding{
		Rules: []string{rule}, Repeat: repeat, Explanations: []string{"the fault rule " + rule + " dropped it"},
		Threads: []Thread{{Program: "app", Stack: []Frame{{Function: "futex"}, {Function: "sem_wait"}, {Function: "main", IsOwn: true}, {Function: "_start"}}}},
		Output:  LastLines("Fatal: no memory\n" + strings.Repeat(" 9  /lib/libucs.so.0(+0x185b6) [0x7f5b7d6055b6]\n", 9)),
	}
	text := f.Details()
	for part, want := range map[string]bool{
		repeat: true, "the fault rule dropped it": true, "sem_wait": true, "main": true, "Fatal: no memory": true, "futex": false, "_start": false,
	} {
		if strings.Contains(text, part) != want {
			t.Errorf("%q should be there: %v, in\n%s", part, want, text)
		}
	}
}
