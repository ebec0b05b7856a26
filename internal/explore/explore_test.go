package explore

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/softib/softib/internal/fault"
)

const app = "node=node1,program=app,instance=1"

// stream is what the survey gives for a client that sends a server requests.
func stream(requests uint64) (uses []fault.Use) {
	for _, where := range []string{app, "node=node2,program=app,instance=1"} {
		for _, verb := range strings.Fields("open_device alloc_pd reg_mr create_cq create_qp destroy_qp destroy_cq dereg_mr dealloc_pd") {
			uses = append(uses, fault.Use{Kind: fault.Call, Where: where, What: verb, Count: 1})
		}
		uses = append(uses, fault.Use{Kind: fault.Call, Where: where, What: "modify_qp", Count: 3})
		for _, what := range []string{"send", "recv"} {
			uses = append(uses, fault.Use{Kind: fault.ReliableRequest, Where: where, What: what, Count: requests},
				fault.Use{Kind: fault.Completion, Where: where, What: what, Count: requests})
		}
		node, _, _ := strings.Cut(where, ",")
		uses = append(uses,
			fault.Use{Kind: fault.ReliablePacket, Where: where, What: "send", Count: requests},
			fault.Use{Kind: fault.ReliablePacket, Where: where, What: "ack", Count: requests},
			fault.Use{Kind: fault.UnreliablePacket, Where: where, What: "send", Count: requests},
			fault.Use{Kind: fault.Message, Where: node, What: "req", Count: 1},
			fault.Use{Kind: fault.Query, Where: node, Count: 1},
			fault.Use{Kind: fault.Cable, Where: "port" + node[4:] + ":1", Count: 2 * requests},
			fault.Use{Kind: fault.Node, Where: node, Count: 2 * requests})
	}
	return uses
}

func TestAHundredThousandRequestsTakeAFewHundredRuns(t *testing.T) {
	faults := faultsFor(stream(100_000))
	classes := map[string]bool{}
	for _, f := range faults {
		classes[f.Class] = true
		if err := fault.Check(f.Rule); err != nil {
			t.Error(err)
		}
	}
	first := map[string]bool{}
	for _, f := range faults[:len(classes)] {
		first[f.Class] = true
	}
	if len(faults) > 300 || len(first) != len(classes) {
		t.Errorf("of %d faults in %d classes, the first have only %d classes", len(faults), len(classes), len(first))
	}
}

func TestSpread(t *testing.T) {
	for count := uint64(1); count <= everyCall; count++ {
		if got := spread(count, everyCall); len(got) != int(count) || slices.Max(got) != count {
			t.Errorf("of %d calls, these are tried: %v", count, got)
		}
	}
	if got := fmt.Sprint(spread(1000, 7)); got != "[1 1000 500 2 999 251 751]" {
		t.Error(got)
	}
}

func crashIn(function string) Result {
	thread := Thread{Program: "app", Stack: []Frame{{Function: "memcpy"}, {Function: function, Place: "app.c:1", IsOwn: true}}}
	return Result{Outcome: Crash, Symptom: Symptom{Outcome: Crash, Detail: "SIGSEGV", Threads: []Thread{thread}}}
}

// searchOn runs a job that passes unless judge says otherwise.
func searchOn(t *testing.T, maxRuns int, judge func(rules string, trial Trial) Result) Report {
	run := func(_ context.Context, trial Trial) (Result, error) {
		result := judge(strings.Join(trial.Rules, " "), trial)
		if result.Outcome == "" {
			result.Outcome, result.Passed = Pass, true
		}
		result.Fired, result.Uses = true, append(result.Uses, stream(10)...)
		return result, nil
	}
	report, err := Search(t.Context(), run, Options{MaxRuns: maxRuns, Jobs: 4})
	if err != nil || report.Runs > maxRuns {
		t.Fatalf("%d runs: %v", report.Runs, err)
	}
	return report
}

func TestFindingsAreGroupedByCause(t *testing.T) {
	report := searchOn(t, 400, func(rules string, trial Trial) Result {
		switch {
		case strings.Contains(rules, "complete,"):
			return crashIn("on_error")
		case strings.Contains(rules, "verb=reg_mr") && trial.Strict:
			return crashIn("set_up")
		}
		return Result{}
	})
	slices.SortFunc(report.Findings, func(a, b *Finding) int { return b.Runs - a.Runs })
	if len(report.Findings) != 2 || report.Findings[0].Runs < 20 || report.Findings[0].NeedsStrict || !report.Findings[1].NeedsStrict || report.Runs != 400 {
		t.Errorf("got\n%v", &report)
	}
}

func TestPairsStrikeTheRecoveryAndAreShrunk(t *testing.T) {
	const second = "fail,verb=create_srq,errno=ENOMEM," + app + ",nth=1"
	for _, needsBoth := range []bool{true, false} {
		report := searchOn(t, len(faultsFor(stream(10)))+10, func(rules string, _ Trial) Result {
			recovers := strings.Contains(rules, "verb=create_qp")
			switch {
			case strings.Contains(rules, second) && (recovers || !needsBoth):
				return crashIn("recover")
			case recovers:
				return Result{Uses: []fault.Use{{Kind: fault.Call, Where: app, What: "create_srq", Count: 1}}}
			}
			return Result{}
		})
		if len(report.Findings) != 1 || (len(report.Findings[0].Rules) == 2) != needsBoth || !slices.Contains(report.Findings[0].Rules, second) {
			t.Errorf("got\n%v", &report)
		}
	}
}

func TestWhatDoesNotRepeatIsNoFinding(t *testing.T) {
	var crashed atomic.Bool
	report := searchOn(t, 20, func(rules string, _ Trial) Result {
		if rules != "" && !crashed.Swap(true) {
			return crashIn("by_chance")
		}
		return Result{}
	})
	if len(report.Findings) != 0 || len(report.Unconfirmed) != 1 {
		t.Errorf("got\n%v", &report)
	}
}

func TestAJobMustPassWithNoFault(t *testing.T) {
	for want, fails := range map[Clean][]func(run int64) bool{
		Fails: {func(int64) bool { return true }},
		Flaky: {func(n int64) bool { return n%2 == 0 }, func(n int64) bool { return n%2 == 1 }, func(n int64) bool { return n == 1 }, func(n int64) bool { return n == 3 }},
	} {
		for i, fail := range fails {
			var runs atomic.Int64
			report := searchOn(t, 20, func(string, Trial) Result {
				if fail(runs.Add(1)) {
					return Result{Outcome: Fail, Ending: "exit status 1"}
				}
				return Result{}
			})
			if report.Clean != want || report.Runs != 0 || len(report.Findings) != 0 {
				t.Errorf("job %d that %s gave\n%v", i, want, &report)
			}
		}
	}
}

func TestAStrictFindingWithNoFaultIsReportedOnce(t *testing.T) {
	for _, passes := range []bool{true, false} {
		report := searchOn(t, 20, func(_ string, trial Trial) Result {
			symptom := Symptom{Outcome: Strict, Detail: "buffer 0x1000 changed", Threads: []Thread{{Program: "app"}}}
			if trial.Strict && !trial.IsExpected(symptom) {
				return Result{Outcome: Strict, Symptom: symptom, Passed: passes}
			}
			return Result{}
		})
		if len(report.Findings) != 1 || len(report.Findings[0].Rules) != 0 || report.Runs != 20 {
			t.Errorf("got\n%v", &report)
		}
	}
}

func TestAJobThatUsesNothingIsRefused(t *testing.T) {
	run := func(context.Context, Trial) (Result, error) { return Result{Outcome: Pass, Passed: true}, nil }
	if _, err := Search(t.Context(), run, Options{MaxRuns: 1, Jobs: 1}); !errors.Is(err, ErrNoUse) {
		t.Error(err)
	}
}

func TestTheJobsTextStaysText(t *testing.T) {
	report := searchOn(t, 5, func(rules string, _ Trial) Result {
		if !strings.Contains(rules, "open_device") {
			return Result{}
		}
		result := crashIn("f")
		result.Output = "</failure>]]>\x1b[2J\x00"
		return result
	})
	var text bytes.Buffer
	var parsed struct {
		Suite junitSuite `xml:"testsuite"`
	}
	err := errors.Join(report.WriteJUnit(&text, "a < b"), xml.Unmarshal(text.Bytes(), &parsed))
	if err != nil || parsed.Suite.Tests != 6 || parsed.Suite.Failures != 1 || strings.Contains(report.String(), "\x1b") {
		t.Errorf("%v:\n%s", err, &text)
	}
}
