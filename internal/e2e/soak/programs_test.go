package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

// wrongData matches what the programs and the witness say when a check of data fails.
const wrongData = `invalid data|data mismatch|data verification failed|Integrity check failed|witness: cannot`

// A program is one way to run stock software between two nodes.
type program struct {
	// line is a command line, in which {a|b} is a choice, $A the server's address and $L its LID.
	line string
	// start returns the processes. The last must print something that matches want.
	start      func(j *job) []*harness.Process
	want       string
	resilience resilience
	checker    checker
	quirk      quirk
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

const (
	pingpongDone = `^\d+ iters in`
	perftestRow  = `^ \d+ +\d+ +\d`
	perftestLoad = " -F -n 1000 -s {64|65536|64 -q 4|16384 -q 4}"
	netpipe      = "NPopenmpi -i -l 1024 -u 262144 -n 3 -p 0 -o /dev/null"
	netpipeDone  = `\d{6} bytes +3 times --> +Integrity check passed`
	// These diagnostics give up after a second, which a busy machine can take. The other two wait for the fabric's verdict.
	patientDiagnostics = "saquery -t 60000|ibtracert -t 60000 1 $L|smpquery -t 60000 nodedesc $L"
)

var programs = []program{
	{line: "ibv_rc_pingpong -e -n {300|1000} -s {1|4096|70000}", start: startPingpong, want: pingpongDone, resilience: reports, checker: witness, quirk: needsLastAck},
	{line: "ibv_rc_pingpong -n 50 -s {20|9000}", start: startPingpong, want: pingpongDone, resilience: reports, checker: witness, quirk: needsLastAck},
	{line: "ibv_srq_pingpong -e -n 1000 -q {2|16}", start: startPingpong, want: pingpongDone, resilience: reports, checker: witness, quirk: overruns},
	{line: "ibv_uc_pingpong -e -n 1000 -s {100|20000}", start: startPingpong, want: pingpongDone, checker: witness},
	{line: "ibv_ud_pingpong -e -n 1000 -s {8|1024}", start: startPingpong, want: pingpongDone, checker: witness},
	{line: "ib_write_bw" + perftestLoad, start: startPair, want: perftestRow, resilience: reports, checker: witness},
	{line: "ib_send_bw" + perftestLoad, start: startPair, want: perftestRow, resilience: reports, checker: witness},
	{line: "ib_read_bw -Q 1" + perftestLoad, start: startPair, want: perftestRow, resilience: reports, checker: witness},
	{line: "ib_atomic_bw -Q 1 -F -n 1000 -A {FETCH_AND_ADD|CMP_AND_SWAP}", start: startPair, want: `^ 8 +1000 `, resilience: reports, checker: witness},
	{line: "rping -V -C {20|100} -S {64|4000|65000}", start: connecting(7174, "-s", "-c -a $A"), resilience: recovers},
	{line: "rstream -T v -T b -I 2 -C 50 -S {1000|200000}", start: connecting(7471, "", "-s $A"), want: `^custom `, resilience: recovers},
	{line: "ucmatose -c {1|8} -C 5", start: connecting(7471, "", "-s $A"), want: "return status 0", resilience: recovers, checker: witness},
	{line: "udaddy -c {1|4}", start: connecting(7174, "", "-s $A"), want: "return status 0", checker: witness},
	{line: "mckey -S {100|1000}", start: startMulticast, want: "return status 0", checker: witness},
	{line: "{ibnetdiscover|iblinkinfo|" + patientDiagnostics + "}", start: startDiagnostic, want: "$N", suits: shape.isInfiniBand},
	// The witness cannot see the ibv_wr_* calls, which DC needs, so NetPIPE checks DC's data.
	{line: "{ib_write_bw|ib_read_bw -Q 1} -c DC" + perftestLoad, start: startPair, want: perftestRow, resilience: reports, suits: shape.isMLX5},
	{line: netpipe, start: startMPI("rc_verbs,ud_verbs"), want: netpipeDone, resilience: launched, suits: shape.isSoft},
	{line: "{rc_x|dc_x} -e", start: startUCX, want: "^all data is correct", resilience: recovers, suits: shape.isMLX5},
	{line: netpipe, start: startMPI("dc_mlx5"), want: netpipeDone, resilience: launched, suits: shape.isMLX5},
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
	server, client := harness.Pair{Server: j.node(j.server), Client: j.node(j.client), Addr: j.serverPort.Address}.Start(j.argv("")...)
	return []*harness.Process{server, client}
}

// connecting starts a program of librdmacm, with the arguments that set its ends apart.
func connecting(port int, server, client string) func(*job) []*harness.Process {
	return func(j *job) []*harness.Process {
		listener := j.node(j.server).Start(j.argv(server)...)
		j.AwaitListener(listener, j.server, port)
		return []*harness.Process{listener, j.node(j.client).Start(j.argv(client)...)}
	}
}

func startMulticast(j *job) []*harness.Process {
	_, rest, _ := strings.Cut(j.serverPort.Address, ".")
	group := "-m 239." + rest
	receiver := j.node(j.server).WithWrapper("stdbuf", "-oL").Start(j.argv(group + " -b $A")...)
	receiver.AwaitOutput("joined dgid")
	return []*harness.Process{j.node(j.client).Start(j.argv(group + " -s -o")...), receiver}
}

func startDiagnostic(j *job) []*harness.Process {
	return []*harness.Process{j.node(j.client).Start(j.argv("")...)}
}

// startUCX runs package ucx's program on queues that UCX makes by DEVX. The line starts with the value of UCX_TLS.
func startUCX(j *job) []*harness.Process {
	ucxcheck := harness.CompileC(j.t, "../ucx/testdata/ucxcheck.c", "-lucp", "-lucs")
	transports, flags, _ := strings.Cut(j.line, " ")
	j.line = fmt.Sprintf("env UCX_TLS=%s UCX_IB_MLX5_DEVX=y UCX_RC_MLX5_TIMEOUT=30ms UCX_DC_MLX5_TIMEOUT=30ms %s %s", transports, ucxcheck, flags)
	return startPair(j)
}

// startMPI starts a program whose ranks use these of UCX's transports.
func startMPI(transports string) func(*job) []*harness.Process {
	return func(j *job) []*harness.Process { return j.launchMPI(transports) }
}

func (j *job) launchMPI(transports string) []*harness.Process {
	harness.Require(j.t, j.argv("")[0])
	mpirun := strings.Fields("mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 " +
		"--mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any")
	rank := func(node string) []string {
		return slices.Concat(strings.Fields(fmt.Sprintf("-np 1 softib run --fabric %s --node %s --", j.Name, node)), j.argv(""))
	}
	// Two mpiruns that start together race to make their directory.
	shell := j.Shell.WithEnv("UCX_TLS=self,"+transports, "UCX_RC_TIMEOUT=30ms", "UCX_WARN_UNUSED_ENV_VARS=n", "TMPDIR="+harness.TempDir(j.t))
	if j.shape.hasNamespaces() { // a rank could not reach an mpirun outside
		onServer := []string{"softib", "run", "--fabric", j.Name, "--node", j.server, "--"}
		return []*harness.Process{shell.Start(slices.Concat(onServer, mpirun, []string{"--host", j.server + "," + j.client}, j.argv(""))...)}
	}
	return []*harness.Process{shell.Start(slices.Concat(mpirun, rank(j.server), []string{":"}, rank(j.client))...)}
}
