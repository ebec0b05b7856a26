package soak

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A checker is who checks a program's payload.
type checker int

const (
	itself  checker = iota // or it has none
	witness                // see harness.Shell.WithWitness
)

// node returns the shell for one end of the job.
func (j *job) node(name string) harness.Shell {
	if j.checker != witness {
		return j.Node(name)
	}
	pattern, file := harness.WitnessPattern(j.seed), filepath.Join(harness.TempDir(j.t), "pattern")
	if name == j.misinformed {
		pattern[7] = pattern[7]%255 + 1
	}
	if err := os.WriteFile(file, pattern, 0o644); err != nil {
		j.t.Fatal(err)
	}
	return j.Node(name).WithWitness(file)
}

// wantAllChecked holds the bytes that the witness has checked against those that were posted.
func (j *job) wantAllChecked(processes []*harness.Process) {
	posted, checked := harness.Witnessed(processes...)
	if checked == 0 || checked != posted && j.quirk != overruns {
		j.t.Errorf("%d bytes were posted, and %d arrived", posted, checked)
	}
}

// The two ends' patterns differ in one byte, so to one of them the other's data is wrong.
func TestTheWitnessFindsOneWrongByte(t *testing.T) {
	harness.Slow(t)
	witnessed := slices.DeleteFunc(slices.Clone(programs), func(p program) bool { return p.checker != witness })
	f := harness.Start(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	var running sync.WaitGroup
	for i, p := range witnessed {
		j := newJob(p, undisturbed, shapes[0], i%lanes, random)
		j.misinformed = j.server
		running.Go(func() {
			t.Run(j.line, func(t *testing.T) {
				processes := j.begin(t, f)
				harness.Eventually(t, "an end reports wrong data", func() bool {
					return slices.ContainsFunc(processes, func(p *harness.Process) bool { return strings.Contains(p.Output(), "witness: invalid data") })
				})
			})
		})
	}
	running.Wait()
}
