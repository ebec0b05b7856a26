package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

// wrongData matches what the programs say when a check of their data fails.
const wrongData = `invalid data|data mismatch|data verification failed|Integrity check failed`

// A program is one way to run stock software between two nodes.
type program struct {
	// line is a command line, in which {a|b} is a choice, $A the server's address and $L its LID.
	line string
	// start returns the processes. The last must print something that matches want.
	start      func(j *job) []*harness.Process
	want       string
	resilience resilience
	// suits, if set, says which fabrics the program can run on.
	suits func(shape) bool
}

func (p program) runsOn(s shape) bool { return p.suits == nil || p.suits(s) }

// resilience is what a program does about lost packets, on hardware too.
type resilience int

const (
	unreliable resilience = iota // may wait for ever for a lost packet
	recovers                     // retransmits, but may wait for ever once its retries have run out
	reports                      // retransmits, and an end exits once its retries have run out
	launched                     // retransmits; signals do not reach its ranks, so loss is all that it gets
)

var programs = []program{
	{"ibv_rc_pingpong -c -e -n {300|1000} -s {1|4096|70000}", startPingpong, `^\d+ iters in`, reports, nil},
	{"ibv_rc_pingpong -c -n 50 -s {20|9000}", startPingpong, `^\d+ iters in`, reports, nil},
	{"ibv_srq_pingpong -c -e -n 1000 -q {2|16}", startPingpong, `^\d+ iters in`, reports, nil},
	{"ibv_uc_pingpong -c -e -n 1000 -s {100|20000}", startPingpong, `^\d+ iters in`, unreliable, nil},
	{"ibv_ud_pingpong -c -e -n 1000 -s {1|1024}", startPingpong, `^\d+ iters in`, unreliable, nil},
	{"ib_{write|read|send}_bw -F -n 1000 -s {64|65536} -q {1|4}", startPair, `^ \d+ +\d+ +\d`, reports, nil},
	{"ib_atomic_bw -F -n 1000 -A {FETCH_AND_ADD|CMP_AND_SWAP}", startPair, `^ 8 +1000 `, reports, nil},
	{"rping -V -C {20|100} -S {64|4000|65000}", connecting(7174, "-s", "-c -a $A"), "", recovers, nil},
	{"rstream -T v -T b -I 2 -C 50 -S {1000|200000}", connecting(7471, "", "-s $A"), `^custom `, recovers, nil},
	{"ucmatose -c {1|8} -C 5", connecting(7471, "", "-s $A"), "return status 0", recovers, nil},
	{"udaddy -c {1|4}", connecting(7174, "", "-s $A"), "return status 0", unreliable, nil},
	{"mckey -S {100|1000}", startMulticast, "return status 0", unreliable, nil},
	{"{ibnetdiscover|iblinkinfo|saquery|ibtracert 1 $L|smpquery nodedesc $L}", startDiagnostic, "$N", unreliable, shape.isInfiniBand},
	{"NPopenmpi -i -l 1024 -u 262144 -n 3 -p 0 -o /dev/null", startMPI, `\d{6} bytes +3 times --> +Integrity check passed`, launched, shape.isSoft},
}

// choose makes each choice in a command line.
func choose(line string, random *rand.Rand) string {
	before, rest, found := strings.Cut(line, "{")
	if !found {
		return line
	}
	choices, after, _ := strings.Cut(rest, "}")
	return before + pick(random, strings.Split(choices, "|")) + choose(after, random)
}

func pick[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }

// expand replaces $A, $L and $N with the server's address, LID and name.
func (j *job) expand(text string) string {
	port := j.serverPort
	return strings.NewReplacer("$A", port.Address, "$L", strconv.Itoa(port.LID), "$N", j.server).Replace(text)
}

func (j *job) argv(more string) []string { return strings.Fields(j.expand(j.line + " " + more)) }

func startPingpong(j *job) []*harness.Process {
	if !j.shape.isInfiniBand() {
		j.line += " -g 1"
	}
	return startPair(j)
}

func startPair(j *job) []*harness.Process {
	server, client := j.Pair(j.server, j.client).Start(j.argv("")...)
	return []*harness.Process{server, client}
}

// connecting starts a program of librdmacm, with the arguments that set its ends apart.
func connecting(port int, server, client string) func(*job) []*harness.Process {
	return func(j *job) []*harness.Process {
		return []*harness.Process{j.Serve(j.server, port, j.argv(server)...), j.Node(j.client).Start(j.argv(client)...)}
	}
}

func startMulticast(j *job) []*harness.Process {
	group := "-m " + strings.Replace(j.serverPort.Address, "127.", "239.", 1)
	receiver := j.Node(j.server).WithWrapper("stdbuf", "-oL").Start(j.argv(group + " -b $A")...)
	receiver.AwaitOutput("joined dgid")
	return []*harness.Process{j.Node(j.client).Start(j.argv(group + " -s -o")...), receiver}
}

func startDiagnostic(j *job) []*harness.Process {
	return []*harness.Process{j.Node(j.client).Start(j.argv("")...)}
}

func startMPI(j *job) []*harness.Process {
	harness.Require(j.t, j.argv("")[0])
	mpirun := strings.Fields("mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 " +
		"--mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any")
	rank := func(node string) []string {
		return slices.Concat(strings.Fields(fmt.Sprintf("-np 1 softib run --fabric %s --node %s --", j.Name, node)), j.argv(""))
	}
	// Two mpiruns that start together race to make their directory.
	shell := j.Shell.WithEnv("UCX_TLS=rc_verbs,ud_verbs,self", "UCX_RC_VERBS_TIMEOUT=30ms", "TMPDIR="+harness.TempDir(j.t))
	return []*harness.Process{shell.Start(slices.Concat(mpirun, rank(j.server), []string{":"}, rank(j.client))...)}
}
