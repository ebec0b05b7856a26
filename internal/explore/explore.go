// Package explore runs a job under one fault after another, and reports the faults that make it crash, hang or
// break a rule of strict mode. A Runner says what the job is: a command, or a Go test.
package explore

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/softib/softib/internal/fault"
)

// DefaultMaxRuns is enough for every single fault of a small program, and for some pairs.
const DefaultMaxRuns = 500

// Outcome is how a run ended.
type Outcome string

// The outcomes. The last three are findings.
const (
	Pass Outcome = "pass"
	Fail Outcome = "fail" // the job reported a failure and ended, which is a right answer to a fault
	// Undecided means that time ran out while the fabric was still retrying, so the job may have been right to wait.
	Undecided Outcome = "undecided"
	Crash     Outcome = "crash"
	Hang      Outcome = "hang"
	Strict    Outcome = "strict"
)

// Trial says how to run the job once.
type Trial struct {
	Rules   []string
	Strict  bool
	Timeout time.Duration
	// Expected has the symptoms that the job shows with no fault too. They do not end the run, or count as its outcome.
	Expected []Symptom
}

// Result is what came of a Trial.
type Result struct {
	Outcome Outcome
	// Ending says in words how the job ended, such as "exit status 1".
	Ending string
	Took   time.Duration
	// Symptom is set for a finding. The job may have gone on, and passed.
	Symptom Symptom
	Passed  bool
	// Fired says that every rule fired.
	Fired bool
	Uses  []fault.Use
	// Ports are the fixed TCP and UDP ports that it took, which other runs would need too.
	Ports        []uint16
	Explanations []string
	Output       string
}

// Runner runs the job in a fabric of its own, and leaves nothing behind. An error is softib's own, and ends the search.
type Runner func(context.Context, Trial) (Result, error)

// Options bound a search.
type Options struct {
	MaxRuns int // under faults, apart from those that confirm a finding
	Jobs    int
	// Timeout is how long a run may take before it counts as a hang. With 0 it follows from the time of a clean run.
	Timeout time.Duration
	// Strict says that the user asked for strict mode, so no finding need repeat without it.
	Strict bool
	// Progress, if set, is called after each run under faults, one call at a time.
	Progress func(done, total, findings int)
}

// search is the state of one call of Search.
type search struct {
	Options
	run Runner

	// The clean runs decide these.
	useStrict bool
	expected  []Symptom
	uses      []fault.Use

	mu       sync.Mutex
	report   Report
	total    int
	tried    map[string]Outcome // by the rules
	leads    []lead
	symptoms []*symptomGroup
}

// lead is a fault that the job coped with, and so may be the first of a pair.
type lead struct {
	Fault
	passed bool
	uses   []fault.Use
}

// Search runs the job clean, and then under faults. If the context ends first, it reports what it has found by then.
func Search(ctx context.Context, run Runner, options Options) (Report, error) {
	s := &search{Options: options, run: run, tried: map[string]Outcome{}}
	s.report = Report{Findings: []*Finding{}, Outcomes: map[Outcome]int{}}
	err := s.runClean(ctx)
	if err == nil && s.report.Clean == Passes {
		err = s.runFaults(ctx)
	}
	if ctx.Err() != nil {
		s.report.Interrupted, err = true, nil
	}
	return s.report, err
}

func (s *search) runFaults(ctx context.Context) error {
	singles := faultsFor(s.uses)
	s.report.SingleFaults = len(singles)
	s.total = min(s.MaxRuns, len(singles)*len(singles))
	var plans [][]Fault
	for _, f := range singles[:min(len(singles), s.MaxRuns)] {
		plans = append(plans, []Fault{f})
	}
	if err := s.runPlans(ctx, plans); err != nil {
		return err
	}
	// The order of the leads must not depend on which run ended first.
	order := map[string]int{}
	for i, f := range singles {
		order[f.Rule] = i
	}
	slices.SortFunc(s.leads, func(a, b lead) int { return order[a.Rule] - order[b.Rule] })
	plans = pairsOf(s.leads, s.uses, s.MaxRuns-s.report.Runs)
	s.total = s.report.Runs + len(plans)
	return s.runPlans(ctx, plans)
}

func (s *search) runPlans(ctx context.Context, plans [][]Fault) error {
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(s.Jobs)
	for _, plan := range plans {
		if ctx.Err() != nil {
			break
		}
		runs.Go(func() error { return s.runPlan(ctx, plan) })
	}
	return runs.Wait()
}

func (s *search) runPlan(ctx context.Context, plan []Fault) error {
	trial := Trial{Strict: s.useStrict, Timeout: s.Timeout, Expected: s.expected}
	for _, f := range plan {
		trial.Rules = append(trial.Rules, f.Rule)
	}
	result, err := s.run(ctx, trial)
	if err != nil {
		return err
	}
	result.Symptom.class = plan[len(plan)-1].Class
	group := s.note(plan, trial, result)
	if group == nil {
		return nil
	}
	return s.confirm(ctx, group, trial, result)
}

// note counts a run, and returns its symptom's group if the run is the one to confirm it with.
func (s *search) note(plan []Fault, trial Trial, result Result) (toConfirm *symptomGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Runs++
	s.report.Outcomes[result.Outcome]++
	s.tried[keyOf(trial.Rules)] = result.Outcome
	if len(plan) > 1 {
		s.report.Pairs++
	}
	if !result.Fired {
		s.report.Unfired++
	}
	if result.Outcome.isFinding() {
		toConfirm = s.group(result.Symptom)
	} else {
		s.report.Cases = append(s.report.Cases, Case{Rules: trial.Rules, Outcome: result.Outcome, Took: result.Took})
	}
	if len(plan) == 1 && result.Fired && (result.Outcome == Pass || result.Outcome == Fail) {
		s.leads = append(s.leads, lead{Fault: plan[0], passed: result.Outcome == Pass, uses: result.Uses})
	}
	if s.Progress != nil {
		s.Progress(s.report.Runs, s.total, len(s.report.Findings))
	}
	return toConfirm
}

func (o Outcome) isFinding() bool { return o == Crash || o == Hang || o == Strict }

func keyOf(rules []string) string { return strings.Join(rules, "\n") }
