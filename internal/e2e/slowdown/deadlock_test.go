package slowdown_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/verbs"
)

const shortMessage, longMessage = 512 << 10, 16 << 20

// rank is a program that connects by rdma_cm, and so takes its service levels from OpenSM's path records.
type rank struct {
	pd       *verbs.PD
	mr       *verbs.MR
	cq       *verbs.CQ
	listener *verbs.Listener
	qps      []*verbs.QP
	targets  []*rank
}

func openRank(ctx context.Context, t *testing.T, f *harness.Fabric, host string) *rank {
	device := must(must(verbs.Attach(f.Name)).Open(ctx, host))
	t.Cleanup(func() { device.Close() })
	r := &rank{pd: must(device.AllocPD()), cq: must(device.CreateCQ(1024)), listener: must(device.Listen(":7000"))}
	r.mr = must(r.pd.Register(make([]byte, longMessage), verbs.LocalWrite|verbs.RemoteWrite))
	return r
}

func (r *rank) newQP() *verbs.QP {
	return must(r.pd.CreateQP(verbs.QPConfig{SendCQ: r.cq, SignalAll: true}))
}

func (r *rank) connect(ctx context.Context, t *testing.T, target *rank, host string) {
	accepted := make(chan error, 1)
	go func() {
		request, err := target.listener.Next(ctx)
		if err == nil {
			_, err = request.Accept(ctx, target.newQP(), nil)
		}
		accepted <- err
	}()
	qp := r.newQP()
	must(qp.Dial(ctx, host+":7000", nil))
	if err := <-accepted; err != nil {
		t.Fatal(err)
	}
	r.qps, r.targets = append(r.qps, qp), append(r.targets, target)
}

// startWrites has each host write to those that are some distances further on.
func startWrites(ctx context.Context, t *testing.T, f *harness.Fabric, hosts int, distances []int, count, length int) []*rank {
	t.Setenv("XDG_RUNTIME_DIR", strings.TrimSpace(f.Shell.Run("printenv", "XDG_RUNTIME_DIR").Stdout))
	var ranks []*rank
	for i := range hosts {
		ranks = append(ranks, openRank(ctx, t, f, fmt.Sprint("h", i)))
	}
	for i, r := range ranks {
		for _, distance := range distances {
			peer := (i + distance) % hosts
			r.connect(ctx, t, ranks[peer], fmt.Sprint("h", peer))
		}
	}
	for _, r := range ranks {
		for i, qp := range r.qps {
			for range count {
				write := verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{r.mr.SGE(0, length)}, Remote: r.targets[i].mr.Remote(0)}
				if err := qp.PostSend(write); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	return ranks
}

func TestCreditLoopsDeadlockOnlyUnderMinhop(t *testing.T) {
	for _, shape := range []struct {
		name          string
		rows, columns int
		distances     []int
	}{
		{"ring", 1, 5, []int{2}},
		{"torus", 4, 4, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}},
	} {
		for _, engine := range []string{"minhop", "dfsssp", "lash"} {
			t.Run(shape.name+"/"+engine, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				sh := harness.Machine(t)
				f := sh.Up("--slowdown", "100", "--sm", "none", "--topology", sh.WriteFile("shape.yaml", harness.Torus(shape.rows, shape.columns)))
				f.Node("h0").StartOpenSM("-Q", "--routing_engine", engine+",no_fallback").AwaitOutput("SUBNET UP")
				hosts := shape.rows * shape.columns
				if engine == "minhop" {
					startWrites(ctx, t, f, hosts, shape.distances, 60, longMessage) // they last until every host has begun
					harness.Eventually(t, "the deadlock was named", func() bool {
						return f.Softib("why").Has(`deadlocked on a credit loop: (switch "s\d+" port \d VL 0 -> ){4,}back to switch`)
					})
					return
				}
				count := 30 / len(shape.distances)
				for _, r := range startWrites(ctx, t, f, hosts, shape.distances, count, shortMessage) {
					done := make([]verbs.Completion, 1)
					for range count * len(r.qps) {
						must(r.cq.Wait(ctx, done))
						if done[0].Err != nil {
							t.Fatal(done[0].Err)
						}
					}
				}
				f.Softib("why").Reject("credit loop", "discarded")
			})
		}
	}
}
