package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

var (
	duration   = flag.Duration("for", 100*time.Second, "how long to start new rounds")
	seed       = flag.Uint64("seed", 1, "decides every round's fabric, programs and disturbances")
	firstRound = flag.Uint64("round", 0, "the round to begin with")
)

func TestSoak(t *testing.T) {
	harness.Slow(t)
	var fabrics []*fabric
	var atStart []harness.Holdings
	for _, s := range shapes {
		f := newFabric(t, harness.Machine(t).Up, s, *seed)
		fabrics, atStart = append(fabrics, f), append(atStart, f.Holdings())
	}
	fmt.Printf("soak: seed %d, for %v\n", *seed, *duration)
	struck := map[disturbance]int{}
	start, reported := time.Now(), time.Now()
	for round := *firstRound; time.Since(start) < *duration; round++ {
		random := rand.New(rand.NewPCG(*seed, round))
		f, jobs := fabrics[round%uint64(len(fabrics))], make([]*job, lanes)
		for lane := range jobs {
			jobs[lane] = newJob(pick(random, f.shape.programs()), pick(random, disturbances), f.shape, lane, random)
		}
		if !t.Run(fmt.Sprint("round", round), func(t *testing.T) { f.runTogether(t, jobs) }) {
			t.Fatalf("to make the same choices again: scripts/soak -seed %d -round %d", *seed, round)
		}
		for _, j := range jobs {
			if j.struck {
				struck[j.disturbance]++
			}
		}
		if time.Since(reported) > time.Minute {
			reported = time.Now()
			fmt.Printf("soak: %v, round %d: %v\n", time.Since(start).Round(time.Second), round, struck)
		}
	}
	fmt.Printf("soak: jobs by what struck them: %v\n", struck)
	for i, f := range fabrics {
		f.WantNoLeakSince(atStart[i])
		fmt.Printf("soak: %s (%d MiB carried)\n  before: %v\n  after:  %v\n", f.shape, f.Bytes()>>20, atStart[i], f.Holdings())
	}
}
