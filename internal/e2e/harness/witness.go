package harness

import (
	"math/rand/v2"
	"path/filepath"
	"strconv"
)

// WitnessPattern makes what the witness cuts its messages from.
func WitnessPattern(seed uint64) []byte {
	const period = 131071
	random, pattern := rand.New(rand.NewPCG(seed, 0)), make([]byte, period)
	for i := range pattern {
		pattern[i] = byte(1 + random.IntN(255))
	}
	return pattern
}

// WithWitness preloads testdata/witness.c, which checks every byte that a stock program moves. The file has a WitnessPattern.
func (s Shell) WithWitness(patternFile string) Shell {
	s.t.Helper()
	library := CompileC(s.t, filepath.Join(Root(s.t), "internal/e2e/harness/testdata/witness.c"), "-O2", "-shared", "-fPIC")
	return s.WithEnv("WITNESS_PATTERN="+patternFile).WithWrapper("sh", "-c", `LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"`, library)
}

// Witnessed adds up the bytes that the witness has seen posted, and has checked, in the ends of a job.
func Witnessed(ends ...*Process) (posted, checked int) {
	for _, p := range ends {
		report := p.Wait().Find(`witness: posted (\d+) bytes, checked (\d+)$`)
		more, _ := strconv.Atoi(report[1]) // the pattern admits only digits
		posted += more
		more, _ = strconv.Atoi(report[2])
		checked += more
	}
	return posted, checked
}
