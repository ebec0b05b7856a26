package why

import "slices"

// keptViolations bounds how many programs' violations are remembered.
const keptViolations = 4096

// noteViolation keeps each program's first, which the log itself may have dropped by the time its run ends.
func (l *Log) noteViolation(e Entry) {
	for _, old := range slices.Backward(l.violations) {
		if old.PID == e.PID {
			return
		}
	}
	l.violations = append(l.violations[max(0, len(l.violations)+1-keptViolations):], e)
}

// Violations returns the first violation of each program that had one.
func (l *Log) Violations() []Entry { return slices.Clone(l.violations) }
