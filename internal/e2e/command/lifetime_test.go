package command_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

// waiting is a command that prints its fabric's place and daemon, and its own pid, and ends with its input.
var waiting = []string{"sh", "-c", `echo "$SOFTIB_FABRIC" $(softib status | sed -n 's/.*pid \([0-9]*\)).*/\1/p') $$ ready; exec cat`}

type started struct {
	*harness.Process
	place           string
	daemon, command int
}

func start(t *testing.T, m harness.Shell, flags ...string) *harness.Process {
	return m.Start(slices.Concat([]string{harness.Softib(t), "run"}, flags, []string{"--"}, waiting)...)
}

func ready(t *testing.T, p *harness.Process) started {
	t.Helper()
	match := p.AwaitOutput(`^(/.*) (\d+) (\d+) ready$`)
	return started{p, match[1], number(t, match[2]), number(t, match[3])}
}

func (s started) awaitFabricEnd(t *testing.T) {
	t.Helper()
	awaitExit(t, "the daemon", s.daemon)
	if _, err := os.Stat(s.place); err == nil {
		t.Errorf("%s is left behind", s.place)
	}
}

func awaitDefaultEnd(t *testing.T, m harness.Shell) {
	t.Helper()
	harness.Eventually(t, "the default fabric has ended", func() bool { return m.Try(harness.Softib(t), "status").Status != 0 })
}

func TestSimultaneousRunsFindOneFabricWhichEndsAfterThem(t *testing.T) {
	t.Parallel()
	m := harness.Unprivileged(t)
	var processes []*harness.Process
	for range 8 {
		processes = append(processes, start(t, m))
	}
	first := ready(t, processes[0])
	for _, p := range processes[1:] {
		if other := ready(t, p); other.daemon != first.daemon {
			t.Errorf("one run has daemon %d and another %d", first.daemon, other.daemon)
		}
	}
	if session, _ := unix.Getsid(first.daemon); session != first.daemon {
		t.Errorf("the daemon %d is in session %d, not its own", first.daemon, session)
	}
	for _, p := range processes {
		p.Succeed()
	}
	first.awaitFabricEnd(t)
}

func TestProgramKeepsTheFabricAfterItsRunHasEnded(t *testing.T) {
	t.Parallel()
	m := harness.Machine(t)
	// The subshell has used the fabric, and is still doing so two lingers after run has gone.
	script := `mkfifo up; (read a </sys/class/infiniband/softib0/ports/1/state; echo >up; sleep 2
		read b </sys/class/infiniband/softib0/ports/1/state; echo "$a, $b") & read _ <up`
	m.Run(harness.Softib(t), "run", "--", "sh", "-c", script).Want("^4: ACTIVE, 4: ACTIVE$")
	awaitDefaultEnd(t, m)
}

func TestRunsSurviveFabricsThatEndAsTheyStart(t *testing.T) {
	m := harness.Machine(t)
	m.Run("sh", "-ec", `for i in $(seq 20); do softib down & softib addr node3 || echo lost; wait; done; softib down`).
		Want("127.77.0.3").Reject("refused|reset|no such file|crashed")
}

func TestPrivateFabricEndsWithItsCommand(t *testing.T) {
	m := harness.Machine(t)
	a, b := ready(t, start(t, m, "--private")), ready(t, start(t, m, "--link-layer", "roce"))
	if a.daemon == b.daemon {
		t.Errorf("two private fabrics share daemon %d", a.daemon)
	}
	m.Try(harness.Softib(t), "status").WantStatus(1)
	a.Succeed()
	if _, err := os.Stat(a.place); err == nil {
		t.Errorf("%s outlasts run", a.place)
	}

	unix.Kill(b.PID(), unix.SIGKILL)
	awaitExit(t, "the command", b.command)
	b.awaitFabricEnd(t)
}

func TestUpKeepsAFabricUntilDown(t *testing.T) {
	t.Parallel()
	m := harness.Machine(t)
	softib := func(line string) harness.Result { return m.Try(harness.Argv("%s %s", harness.Softib(t), line)...) }
	t.Cleanup(func() { softib("down") })
	first := ready(t, start(t, m))
	softib("up --link-layer roce").WantStatus(1).Want("already running with --link-layer ib, not roce")
	softib("up").WantStatus(0)
	first.Succeed()

	// A fabric that became idle later has ended, so this one has had its chance to.
	other := ready(t, start(t, m, "--fabric", "other"))
	other.Succeed()
	other.awaitFabricEnd(t)
	second := ready(t, start(t, m))
	if second.daemon != first.daemon {
		t.Errorf("the daemon was %d and is now %d", first.daemon, second.daemon)
	}

	softib("down").WantStatus(0)
	second.AwaitOutput("^softib: fabric default was ended by softib down$")
	second.awaitFabricEnd(t)
	second.Succeed()
}

func TestKilledDaemonsAreToldOfAndClearedAway(t *testing.T) {
	m := harness.Machine(t)
	shared, own := ready(t, start(t, m)), ready(t, start(t, m, "--private"))
	for _, s := range []started{shared, own} {
		unix.Kill(s.daemon, unix.SIGKILL)
		s.AwaitOutput("^softib: fabric .* died: its daemon was killed$")
		awaitExit(t, "the daemon", s.daemon)
		s.Succeed()
	}
	again := ready(t, start(t, m))
	if _, err := os.Stat(own.place); err == nil || again.place != shared.place {
		t.Errorf("%s is left behind, or the default fabric moved from %s to %s", own.place, shared.place, again.place)
	}
	unix.Kill(again.daemon, unix.SIGABRT)
	again.AwaitOutput("its daemon crashed.*\nSIGABRT")
	again.Wait().WantStatus(125).Want("the run cannot be trusted")
}

func TestNestedRunsShareTheFabric(t *testing.T) {
	const script = `show='echo $(cat /sys/class/infiniband/softib0/node_desc | cut -d" " -f1) $(softib addr node1)'
		softib run -- sh -c "$show"
		TMPDIR=/ XDG_RUNTIME_DIR= softib run --node node1 -- sh -c "$show"
		for v in OMPI_COMM_WORLD_RANK=0 PMI_RANK=1 PMIX_RANK=2 SLURM_PROCID=3 "SLURM_PROCID=0 RANK=4"; do
			env $v softib run --node auto -- sh -c "$show"
		done
		softib up 2>&1`
	r := harness.Machine(t).Try(harness.Softib(t), "run", "--topology", "star:3", "--node", "node2", "--", "sh", "-c", script)
	want := ""
	for _, n := range []int{2, 1, 1, 2, 3, 1, 2} {
		want += fmt.Sprintf("node%d 127.77.0.1\n", n)
	}
	r.Want(`\A` + want + "softib: fabric private-.* ends with its command")
}

func TestEnvPutsAShellOnANode(t *testing.T) {
	f := harness.Start(t)
	f.Shell.Run("sh", "-c", `eval "$(softib env --fabric $0 --node node5)"; cat /sys/class/infiniband/softib0/node_desc; softib addr node5`, f.Name).
		Want("^node5", "^127.77.0.5$")
}

func TestOddTemporaryDirectories(t *testing.T) {
	m := harness.Machine(t)
	long := filepath.Join(m.Dir(), strings.Repeat("long", 50))
	m.Run("sh", "-c", `mkdir "$0" "it's [here]"; ln -s "it's [here]" link`, long)
	for _, dir := range []string{long, filepath.Join(m.Dir(), "it's [here]"), "link"} {
		r := m.WithEnv("XDG_RUNTIME_DIR=/nowhere", "TMPDIR="+dir).Run(harness.Softib(t), "run", "--private", "--",
			"sh", "-c", `cd /sys/class/infiniband/softib0; /bin/pwd -P; echo "$SOFTIB_FABRIC"`)
		if err := os.Remove(filepath.Dir(r.Find(`\A/sys/devices/.*softib0\n(.*)`)[1])); err != nil {
			t.Errorf("the runtime directory is not left empty: %v", err)
		}
	}
}

func TestRuntimeDirectoryThatOthersCanWriteIsRefused(t *testing.T) {
	m := harness.Machine(t)
	r := m.Try("sh", "-c", `mkdir -m 777 "$XDG_RUNTIME_DIR/softib"; softib run -- true`)
	r.WantStatus(125).Want("nobody else can write")
}

func TestAnotherUsersFabricIsRefused(t *testing.T) {
	if os.Getuid() != 0 {
		harness.Missing(t, "it takes root to be two users")
	}
	theirs := ready(t, start(t, harness.Unprivileged(t), "--private"))
	r := harness.Machine(t).WithEnv(control.FabricVariable+"="+theirs.place).Try(harness.Softib(t), "down")
	r.WantStatus(1).Want("belongs to another user")
	if reply := exchange(t, theirs.place, `{"op":"stop"}`); !strings.Contains(reply.Error, "not to user 0") {
		t.Errorf("the daemon answered root with %+v", reply)
	}
	theirs.Succeed().Reject("softib:")
}

// exchange sends one line to a fabric's control socket.
func exchange(t *testing.T, place, line string) (reply control.Reply) {
	t.Helper()
	conn, err := net.Dial("unix", control.Place(place).ControlSocket())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintln(conn, line)
	if err := json.NewDecoder(conn).Decode(&reply); err != nil {
		t.Fatal(err)
	}
	return reply
}

func TestBadControlRequestsHurtNobody(t *testing.T) {
	s := ready(t, start(t, harness.Machine(t), "--private"))
	for line, want := range map[string]string{
		"nonsense":                    "malformed",
		`{"op":"node","rank":-1}`:     "malformed",
		`{"op":"dance"}`:              "no operation",
		`{"op":"link","port":"x:-1"}`: "no node or switch",
		strings.Repeat("x", 10000):    "at most 4096 bytes",
	} {
		if reply := exchange(t, s.place, line); !strings.Contains(reply.Error, want) {
			t.Errorf("%.30s got %+v, want %q", line, reply, want)
		}
	}
	s.Succeed().Reject("softib:")
}

func TestLinkShowsInStatusAndTopology(t *testing.T) {
	f := harness.Start(t, "--topology", "star:2")
	f.Softib("link", "down", "node2:1")
	f.Softib("status").Want(`^node1 +softib0/1 +ACTIVE +1 +4xEDR +127.77.0.1 `, `^node2 +softib0/1 +DOWN `)
	f.Shell.Run("sh", "-c", `softib topology --fabric $0 | softib run --topology /dev/stdin -- softib status`, f.Name).
		Want(`^node1 .* ACTIVE`, `^node2 .* DOWN`)
	f.Softib("link", "up", "node2:1")
	var status control.Status
	f.Status(&status)
	if port := status.Nodes[1].Adapters[0].Ports[0]; port.State != "ACTIVE" || port.Address != f.Addr("node2") {
		t.Errorf("after link up, node2 has %+v", port)
	}
	f.Try("link", "down", "node2:2").WantStatus(1).Want("no port 2")
}
