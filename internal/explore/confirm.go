package explore

import (
	"context"
	"slices"
)

const (
	// A finding must come again in repeatsNeeded of repeatsTried runs.
	repeatsNeeded = 2
	repeatsTried  = 3
	// confirmAttempts is how many different faults may try to confirm one symptom.
	confirmAttempts = 3
)

// symptomGroup has the runs whose symptoms seem to have one cause.
type symptomGroup struct {
	symptom      Symptom
	runs         int
	attempts     int
	isConfirming bool
	finding      *Finding // nil until an attempt has ended
	isConfirmed  bool
}

// group counts a symptom with the others of its cause. It returns their group if that is yet to be confirmed.
func (s *search) group(symptom Symptom) *symptomGroup {
	i := slices.IndexFunc(s.symptoms, func(g *symptomGroup) bool { return g.symptom.hasCauseOf(symptom) })
	if i < 0 {
		i = len(s.symptoms)
		s.symptoms = append(s.symptoms, &symptomGroup{symptom: symptom})
	}
	g := s.symptoms[i]
	g.runs++
	if g.finding != nil {
		g.finding.Runs = g.runs
	}
	if g.isConfirmed || g.isConfirming || g.attempts == confirmAttempts {
		return nil
	}
	g.attempts++
	g.isConfirming = true
	return g
}

// confirm reports a finding with the fewest rules and flags that bring it back, or else as one that did not come back.
func (s *search) confirm(ctx context.Context, g *symptomGroup, trial Trial, result Result) (err error) {
	if result.Outcome == Hang { // the job may only have been slow
		trial.Timeout *= 2
	}
	finding, confirmed := newFinding(trial, result), false
	for _, simpler := range s.simplerTrials(trial, result.Outcome) {
		var repeat Result
		if repeat, confirmed, err = s.repeats(ctx, simpler, result.Symptom); confirmed {
			finding = newFinding(simpler, repeat)
		}
		if confirmed || err != nil {
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Unconfirmed = slices.DeleteFunc(s.report.Unconfirmed, func(f *Finding) bool { return f == g.finding })
	g.finding, g.isConfirmed, g.isConfirming, finding.Runs = finding, confirmed, false, g.runs
	if confirmed {
		s.report.Findings = append(s.report.Findings, finding)
	} else {
		s.report.Unconfirmed = append(s.report.Unconfirmed, finding)
	}
	return err
}

// simplerTrials lists the trials that might show the same, from the simplest to the trial itself.
func (s *search) simplerTrials(trial Trial, outcome Outcome) (trials []Trial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ruleSets [][]string
	for _, rule := range trial.Rules {
		_, known := s.tried[rule]
		if len(trial.Rules) > 1 && !known {
			ruleSets = append(ruleSets, []string{rule})
		}
	}
	for _, rules := range append(ruleSets, trial.Rules) {
		simpler := trial
		simpler.Rules = rules
		if trial.Strict && !s.Strict && outcome != Strict {
			lenient := simpler
			lenient.Strict = false
			trials = append(trials, lenient)
		}
		trials = append(trials, simpler)
	}
	return trials
}

// repeats reports whether a trial brings a symptom back. One repeat of a hang is enough, since it had longer to end.
func (s *search) repeats(ctx context.Context, trial Trial, symptom Symptom) (last Result, confirmed bool, err error) {
	needed, misses := repeatsNeeded, repeatsTried-repeatsNeeded
	if symptom.Outcome == Hang {
		needed, misses = 1, 0
	}
	for needed > 0 && misses >= 0 {
		if last, err = s.run(ctx, trial); err != nil {
			return last, false, err
		}
		s.mu.Lock()
		s.report.ConfirmingRuns++
		s.mu.Unlock()
		// A hang may be caught at another place each time.
		if last.Fired && last.Outcome == symptom.Outcome && (symptom.Outcome == Hang || symptom.hasCauseOf(last.Symptom)) {
			needed--
		} else {
			misses--
		}
	}
	return last, needed == 0, nil
}
