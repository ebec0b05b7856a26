package explore

import (
	"regexp"
	"slices"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const replays = 20

// lossy loses a packet eight times running, which is all its tries, about once in 600 packets. The time of a run follows from that.
const lossy = "drop,rate=0.45"

// wantSameOutcome runs a job until it fails, and then repeats it by the command that softib prints.
func wantSameOutcome(t *testing.T, sh harness.Shell, outcome func(first harness.Result) string, argv ...string) {
	first := sh.WithEnv("TMPDIR=" + sh.Dir()).Try(argv...)
	want, repeat := outcome(first), first.Find(`^softib: to repeat this run: (.*)$`)[1]
	var others []harness.Result
	for range replays {
		again := sh.Try("sh", "-c", repeat)
		if !again.Has(regexp.QuoteMeta(want)) || again.Has("diverged") {
			others = append(others, again)
		}
	}
	if len(others) > 1 {
		t.Errorf("%d of %d replays did not give %q:\n%v\n%v", len(others), replays, want, sh.Run("sh", "-c", "cat *.yaml").Stdout, others)
	}
}

func TestAReplayFailsAtTheSameRequest(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	for _, mode := range []string{"writes", "pings"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			status := func(first harness.Result) string { return first.Find(`^status .*`)[0] }
			wantSameOutcome(t, harness.Unprivileged(t), status, "softib", "run", "--fault", lossy, "--", compile(t, "stream")[0], mode)
		})
	}
}

// A replay that does not diverge has had the same first failure, at the same request.
func TestAReplayOfAnMPIJobFailsOnTheSameNode(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	app := harness.CompileMPI(t, "", "testdata/ring.c")
	// By default mpirun waits a second before each signal to the other ranks, and a rank that aborts works out two backtraces.
	sh := harness.ForMPI(t).WithEnv("OMPI_MCA_odls_base_sigkill_timeout=0", "OMPI_MCA_opal_signal=", "UCX_HANDLE_ERRORS=none")
	// Several ranks may abort, and mpirun names whichever it hears of first. So the record says which node failed first.
	firstFailure := func(harness.Result) string {
		record := sh.Run("sh", "-c", "cat softib-replay-*.yaml").Reject(`#\d/qp`) // each rank is the only one on its node
		return "softib: " + record.Find(`^failures:\n +- series: (node\d)/`)[1] + " qp "
	}
	wantSameOutcome(t, sh, firstFailure, harness.Argv(
		"softib run --adapter mlx5 --fault %s,after=1000 -- "+
			"mpirun --host node1,node2,node3 --mca pml ucx -x UCX_TLS=rc,self -x UCX_RC_TIMEOUT=1ms %s", lossy, app)...)
}

func TestRacingProgramsGetTheSameNumbersFromASeed(t *testing.T) {
	t.Parallel()
	sh, app := harness.Unprivileged(t), compile(t, "stream")[0]
	var outputs []string
	for _, seed := range []string{"1", "1", "1", "1", "1", "1", "2"} {
		r := sh.WithEnv("TMPDIR="+sh.Dir()).Try("softib", "run", "--seed", seed, "--fault", "complete,status=10,opcode=write,rate=0.02", "--", app, "writes")
		outputs = append(outputs, r.Want(`^status 10 at \d+, from qp 0x11 to qp 0x10011`).Stdout)
	}
	if len(slices.Compact(outputs)) != 2 {
		t.Errorf("got %q", outputs)
	}
}

func TestAReplayOfAnotherProgramSaysWhereItDiverged(t *testing.T) {
	t.Parallel()
	sh, app := harness.Unprivileged(t), compile(t, "stream")[0]
	sh.Try("softib", "run", "--record", "run.yaml", "--adapter", "mlx4", "--fault", "complete,status=10,nth=20", "--", app, "writes").Want("^status 10 at 20")
	sh.Try("softib", "run", "--replay", "run.yaml", "--", "ibv_devices").
		Want(`softib0`, `the replay diverged: the first failure was number 20 of node1/stream\S*/qp1 sends to .* but here there were none; the recorded command was`).
		WantStatus(125)
	sh.Try("softib", "run", "--replay", "run.yaml", "--", "softib", "down").WantStatus(125).Want("ended too soon for the replay to be checked")
	for flags, want := range map[string]string{
		"--replay run.yaml --fault drop": "cannot go with --fault",
		"--replay run.yaml --fabric lab": "cannot go with --fabric",
		"--replay /etc/passwd":           "/etc/passwd: it is not a replay file",
		"--record no/where":              "no/where: no such file",
	} {
		sh.Try(harness.Argv("softib run %s -- echo ran", flags)...).Want(want).Reject("^ran")
	}
}
