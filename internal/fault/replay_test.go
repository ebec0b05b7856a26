package fault_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/goapi"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/verbs"
)

// job is a program whose timing the pace decides. It returns where it first failed.
type job func(a *side, pace *rand.Rand) string

// stream keeps up to 16 requests in flight.
func stream(op verbs.Opcode, count int) job {
	return func(a *side, pace *rand.Rand) string {
		posted := 0
		for done := 0; done < count; done++ {
			for posted < count && (posted == done || posted-done < 16 && pace.IntN(3) > 0) {
				a.ok(a.qp.PostSend(a.request(op, 3*mtu)))
				posted++
			}
			if c := a.next(); c.Err != nil {
				return fmt.Sprintf("request %d failed", done+1)
			}
			time.Sleep(time.Duration(pace.IntN(20)) * time.Millisecond)
		}
		return "none failed"
	}
}

// pingPong also says how many messages each end had received.
func pingPong(a *side, pace *rand.Rand) string {
	for round := range 2000 {
		for _, end := range []*side{a, a.peer} {
			end.peer.receive(1, 8)
			time.Sleep(time.Duration(pace.IntN(20)) * time.Millisecond)
			err := end.try(end.request(verbs.OpSend, 8))
			arrived := len(end.peer.poll())
			if err != nil {
				return fmt.Sprintf("round %d failed at the first end: %v, with %d arrived", round, end == a, arrived)
			}
		}
	}
	return "none failed"
}

// exchange has a send in flight at each end, the second up to half a second after the first.
func exchange(a *side, pace *rand.Rand) string {
	sendFails := func(end *side) bool {
		for {
			c := end.next()
			if c.Err != nil || c.Op == verbs.OpSend {
				return c.Err != nil
			}
		}
	}
	for round := range 2000 {
		a.receive(1, 8)
		a.peer.receive(1, 8)
		a.ok(a.qp.PostSend(a.request(verbs.OpSend, 8)))
		time.Sleep(time.Duration(pace.IntN(500)) * time.Millisecond)
		a.ok(a.peer.qp.PostSend(a.peer.request(verbs.OpSend, 8)))
		first, second := sendFails(a), sendFails(a.peer)
		if first || second {
			return fmt.Sprintf("round %d failed at the first end: %v, and at the second: %v", round, first, second)
		}
	}
	return "none failed"
}

type recordedRun struct {
	outcome, divergence string
	record              *fault.Record
}

// runJob records a job under rules, and replays a record unless that is nil.
func runJob(t *testing.T, j job, s seed.Seed, pace uint64, replayed *fault.Record, rules ...string) (run recordedRun) {
	synctest.Test(t, func(t *testing.T) {
		fabric := must(verbs.NewFabric(verbs.FabricConfig{Topology: "star:2"}))
		defer fabric.Close()
		local := goapi.LocalOf(fabric)
		var in *fault.Injector
		local.Loop.Do(func() {
			local.Cluster.Fabric.Seed, in = s, fault.New(local.Cluster)
			in.StartRecording()
			if replayed != nil {
				in.Replay(replayed)
			}
			for _, rule := range rules {
				must(in.Add(rule))
			}
		})
		a, b := openSide(t, must(fabric.Open(t.Context(), "node1"))), openSide(t, must(fabric.Open(t.Context(), "node2")))
		a.renew(verbs.QPConfig{})
		b.renew(verbs.QPConfig{})
		a.peer, b.peer = b, a
		a.connect()
		run.outcome = j(a, rand.New(rand.NewPCG(pace, 0)))
		local.Loop.Do(func() {
			run.divergence = in.Divergence()
			a.ok(json.Unmarshal(must(json.Marshal(in.Record())), &run.record))
			in.Clear()
		})
	})
	return run
}

func TestAReplayFailsAtTheSameRequestWhateverTheTiming(t *testing.T) {
	jobs := map[string]job{"writes": stream(verbs.OpWrite, 1000), "reads": stream(verbs.OpRead, 1000), "ping-pong": pingPong}
	for _, rules := range []string{
		"drop,rate=0.4", "drop,after=300ms", "corrupt,rate=0.3 reorder,rate=0.2 duplicate,rate=0.1 drop,rate=0.2", "drop,opcode=ack,after=40 drop,opcode=read_response,after=40",
		"complete,status=rem_access_err,rate=0.02", "link-down,node=node2,after=300ms", "isolate,node=node2,nth=90", "delay,time=1s,after=70",
		"dirty,node=switch1,ber=1e-3,after=300ms", "dirty,node=node2,ber=1e-3 retrain,node=node1,width=1x counter,name=symbol_error",
	} {
		for name, j := range jobs {
			t.Run(rules+" "+name, func(t *testing.T) {
				for s := range seed.Seed(2) {
					first := runJob(t, j, s, 0, nil, strings.Fields(rules)...)
					if first.outcome == "none failed" {
						t.Fatalf("nothing failed under seed %d", s)
					}
					for pace := range uint64(2) {
						again := runJob(t, j, s, pace+1, first.record, strings.Fields(rules)...)
						if again.outcome != first.outcome || again.divergence != "" {
							t.Errorf("seed %d: %s, and then %s; %s", s, first.outcome, again.outcome, again.divergence)
						}
					}
				}
			})
		}
	}
}

func TestAReplayDoesNotFailAPeerWhoseRequestWasAnswered(t *testing.T) {
	for s := range seed.Seed(40) {
		first := runJob(t, exchange, s, 0, nil, "drop,rate=0.55")
		for pace := range uint64(3) {
			again := runJob(t, exchange, s, pace+1, first.record, "drop,rate=0.55")
			if again.outcome != first.outcome || again.divergence != "" {
				t.Errorf("seed %d: %s, and then %s; %s", s, first.outcome, again.outcome, again.divergence)
			}
		}
	}
}

func TestAReplayOfARunThatPassedPasses(t *testing.T) {
	j, passed := stream(verbs.OpWrite, 30), 0
	for s := range seed.Seed(20) {
		first := runJob(t, j, s, 0, nil, "drop,rate=0.35")
		if first.outcome != "none failed" {
			continue
		}
		passed++
		for pace := range uint64(5) {
			if again := runJob(t, j, s, pace+1, first.record, "drop,rate=0.35"); again.outcome != first.outcome {
				t.Errorf("seed %d: %s", s, again.outcome)
			}
		}
	}
	if passed == 0 {
		t.Error("no run passed")
	}
}

func TestAReplaySaysWhereItDiverged(t *testing.T) {
	const failure = "the first failure was number 20 of node1/fault.test/qp1 sends to node2/fault.test, with status 10 (IBV_WC_REM_ACCESS_ERR) for a WRITE, but here "
	for _, c := range []struct {
		rule  string
		other job
		want  string
	}{
		{"complete,status=10,nth=20", stream(verbs.OpWrite, 5), failure + "there were only 5"},
		{"complete,status=10,nth=20", stream(verbs.OpRead, 30), failure + "it was number 20 of node1/fault.test/qp1 sends to node2/fault.test, with status 10 (IBV_WC_REM_ACCESS_ERR) for a READ"},
		{"drop,opcode=write,nth=50", stream(verbs.OpWrite, 5), "the fault rule drop,opcode=write,nth=50 acted on number 50 of node1/fault.test/qp1 packets to node2/fault.test, but here there were only 15"},
	} {
		first := runJob(t, stream(verbs.OpWrite, 30), 1, 0, nil, c.rule)
		if got := runJob(t, c.other, 1, 0, first.record, c.rule).divergence; got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}
