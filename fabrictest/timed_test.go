package fabrictest_test

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/softib/softib/fabrictest"
	"github.com/softib/softib/internal/goapi/goapitest"
	"github.com/softib/softib/verbs"
)

func TestTimedLinksRunAtTheirTrueRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 4 << 20
		f := fabrictest.New(t, fabrictest.TimedLinks())
		type end struct {
			mr  *verbs.MR
			cq  *verbs.CQ
			qp  *verbs.QP
			own verbs.Endpoint
		}
		open := func(node string) (e end) {
			d := f.Open(node)
			pd := goapitest.Must(d.AllocPD())
			e.mr, e.cq = goapitest.Must(pd.Register(make([]byte, size), verbs.LocalWrite|verbs.RemoteWrite)), goapitest.Must(d.CreateCQ(4))
			e.qp = goapitest.Must(pd.CreateQP(verbs.QPConfig{SendCQ: e.cq, SignalAll: true}))
			e.own = goapitest.Must(e.qp.Bind(0))
			return e
		}
		start := f.Elapsed()
		senders := []end{open("node2"), open("node3")}
		for _, from := range senders {
			to := open("node1")
			write := verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{from.mr.SGE(0, size)}, Remote: to.mr.Remote(0)}
			for _, err := range []error{to.qp.Connect(to.own, from.own), from.qp.Connect(from.own, to.own), from.qp.PostSend(write)} {
				if err != nil {
					t.Fatal(err)
				}
			}
		}
		for _, from := range senders {
			done := make([]verbs.Completion, 1)
			goapitest.Must(from.cq.Wait(t.Context(), done))
			if done[0].Err != nil {
				t.Fatal(done[0].Err)
			}
		}
		const want = 2 * size / 4096 * (4096 + 30) * 8 / 100e9
		took, waited := f.Elapsed()-start, f.Counter("node2:1", "port_xmit_wait")
		if math.Abs(took.Seconds()/want-1) > 0.005 || math.Abs(float64(waited)/(want/2*1e6)-1) > 0.1 {
			t.Errorf("it took %v and a sender waited for %d us, want %.1f us and half of that", took, waited, want*1e6)
		}
	})
}

// fatalities keeps what would end a test.
type fatalities struct {
	testing.TB
	text chan string
}

func (f fatalities) Fatal(args ...any) {
	f.text <- fmt.Sprint(args...)
	runtime.Goexit()
}

func TestTimedLinksNeedABubble(t *testing.T) {
	text := make(chan string)
	go func() {
		fabrictest.New(fatalities{t, text}, fabrictest.TimedLinks())
		close(text)
	}()
	got := <-text
	if !strings.Contains(got, "within synctest.Test") {
		t.Errorf("the test failed with %q", got)
	}
}
