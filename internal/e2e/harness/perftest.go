package harness

import (
	"strconv"
	"strings"
)

// A PerftestRow is one line of figures from a perftest program. Which methods apply depends on
// whether that was a _bw or a _lat program.
type PerftestRow []float64

// PerftestRows finds the lines of figures in a perftest program's output.
func PerftestRows(output string) (rows []PerftestRow) {
	const bandwidthColumns = 5 // latency has more
	for line := range strings.Lines(output) {
		var row PerftestRow
		for field := range strings.FieldsSeq(line) {
			value, err := strconv.ParseFloat(field, 64)
			if err != nil {
				break
			}
			row = append(row, value)
		}
		if len(row) >= bandwidthColumns {
			rows = append(rows, row)
		}
	}
	return rows
}

func (r PerftestRow) MessageBytes() uint64         { return uint64(r[0]) }
func (r PerftestRow) GiBPerSecond() float64        { return r[3] / 1024 }
func (r PerftestRow) MillionsPerSecond() float64   { return r[4] }
func (r PerftestRow) TypicalMicroseconds() float64 { return r[4] }
func (r PerftestRow) P99Microseconds() float64     { return r[7] }

// PerftestMissedItsClock reports whether perftest gave up on measuring the CPU's frequency. It does that
// anew for each row, with no RDMA involved, and fails if it is preempted between two readings of the clock.
func PerftestMissedItsClock(stderr string) bool {
	return strings.Contains(stderr, "Correlation coefficient r^2")
}
