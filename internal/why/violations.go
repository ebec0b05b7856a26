package why

import "slices"

// keptViolations bounds how many programs' violations are remembered.
const keptViolations = 4096

// noteViolation keeps each program's first, which the log itself may have dropped by the time its run ends.
// It does not go by the pid, which a later program may have too.
func (l *Log) noteViolation(p *Program, e Entry) {
	if p != nil {
		if p.hasViolation {
			return
		}
		p.hasViolation = true
	}
	l.violations = append(l.violations[max(0, len(l.violations)+1-keptViolations):], e)
}

// Violations returns the first violation of each program that had one.
func (l *Log) Violations() []Entry { return slices.Clone(l.violations) }
