package explore

import (
	"cmp"
	"slices"

	"github.com/softib/softib/internal/why"
)

// Symptom is what went wrong in a run, apart from the fault that led to it.
type Symptom struct {
	Outcome Outcome
	// Detail is the signal of a crash, or the text of a strict finding.
	Detail  string
	Threads []Thread // the one that crashed, or one of each program that hangs

	class string // of the fault
}

// Thread is a thread of a program, with its stack if that could be read.
type Thread struct {
	Node    string  `json:"node,omitempty"`
	Program string  `json:"program"`
	Stack   []Frame `json:"stack,omitempty"` // innermost first
	// IsAsleep says that it was blocked in a system call, so it would be found at the same place again.
	IsAsleep bool `json:"-"`
}

// Frame is one call on a stack.
type Frame struct {
	Function string `json:"function"`
	// Place is FILE:LINE, or failing that a file of code and an offset in it.
	Place string `json:"place"`
	// IsOwn is false for the C library, rdma-core, softib and the like.
	IsOwn bool `json:"own"`
	// Library is the name of the shared library that has the code, or empty for the program itself.
	Library string `json:"-"`
	// Entry is the place where a function with no name starts, if that is known.
	Entry string `json:"-"`
}

// hasCauseOf reports whether two symptoms seem to come from one bug.
func (s Symptom) hasCauseOf(other Symptom) bool {
	if s.Outcome != other.Outcome || why.Pattern(s.Detail) != why.Pattern(other.Detail) {
		return false
	}
	// A program that hangs often leaves another waiting for it, but not always.
	fewer, more := s.Threads, other.Threads
	if len(fewer) > len(more) {
		fewer, more = more, fewer
	}
	for _, thread := range fewer {
		if !slices.ContainsFunc(more, func(t Thread) bool { return s.isSamePlace(other, thread, t) }) {
			return false
		}
	}
	return true
}

func (s Symptom) isSamePlace(other Symptom, a, b Thread) bool {
	first, second := a.ownFrames(), b.ownFrames()
	switch {
	case a.Program != b.Program:
		return false
	case s.Outcome == Strict:
		return true
	case len(first) == 0 || len(second) == 0: // all that is known is what led to it
		return s.class == other.class || s.class == "" || other.class == ""
	case s.Outcome == Hang:
		return isSameWait(first, second, a.IsAsleep && b.IsAsleep)
	case s.Detail == "SIGABRT":
		return slices.Equal(abortFrames(first), abortFrames(second))
	}
	return first[0] == second[0]
}

func isSameWait(a, b []Frame, areAsleep bool) bool {
	// Inside one call of a library, such as MPI_Wait, a thread is caught anywhere.
	i, j := firstInProgram(a), firstInProgram(b)
	if i == 0 || j == 0 || a[i-1].isInFunctionOf(b[j-1]) {
		a, b = a[i:], b[j:]
	}
	// A thread that spins is caught in its loop, or in any function that the loop calls.
	return a[0].isInFunctionOf(b[0]) || !areAsleep && (isCalledBy(a, b[0]) || isCalledBy(b, a[0]))
}

// firstInProgram returns the index of the innermost frame that is in no library, or else 0.
func firstInProgram(stack []Frame) int {
	return max(0, slices.IndexFunc(stack, func(f Frame) bool { return f.Library == "" }))
}

// abortFrames returns the frames that tell one abort from another. One function, or one library, may abort for all the others.
func abortFrames(stack []Frame) []Frame {
	caller := slices.IndexFunc(stack, func(f Frame) bool { return f.Library != stack[0].Library })
	if stack[0].Library == "" || caller < 0 {
		caller = 1
	}
	return stack[:min(caller+1, len(stack))]
}

func isCalledBy(stack []Frame, caller Frame) bool {
	return len(stack) > 1 && stack[1].isInFunctionOf(caller)
}

func (f Frame) isInFunctionOf(other Frame) bool {
	return cmp.Or(f.Entry, f.Function) == cmp.Or(other.Entry, other.Function)
}

func (t Thread) ownFrames() []Frame {
	return slices.DeleteFunc(slices.Clone(t.Stack), func(f Frame) bool { return !f.IsOwn })
}

// IsExpected reports whether the job shows a symptom with no fault too.
func (t Trial) IsExpected(s Symptom) bool { return slices.ContainsFunc(t.Expected, s.hasCauseOf) }
