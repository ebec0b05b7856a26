// Package command_test checks the softib command itself: how run stands in for
// its command, and how long fabrics live.
package command_test

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/e2e/harness"
)

// private returns a shell whose commands each run on a fabric of their own.
func private(t *testing.T) harness.Shell {
	return harness.Machine(t).WithWrapper(harness.Softib(t), "run", "--private", "--")
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// state returns a process's state letter, and "Z" for one that has gone.
func state(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "Z"
	}
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[0]
}

func awaitExit(t *testing.T, what string, pid int) {
	t.Helper()
	harness.Eventually(t, what+" has ended", func() bool { return state(pid) == "Z" })
}

func TestRunPassesStreamsAndStatus(t *testing.T) {
	p := private(t).Start("sh", "-c", "cat; echo problem >&2; exit 7")
	io.WriteString(p.Stdin, "input")
	if r := p.Wait(); r.Stdout != "input" || r.Stderr != "problem\n" || r.Status != 7 {
		t.Errorf("got %v", r)
	}
}

func TestRunPassesOtherDescriptorsButNotToTheDaemon(t *testing.T) {
	m := harness.Machine(t)
	script := `softib run --private -- sh -c 'echo three >&3; echo nine >&9' 3>&1 9>&1
		softib up 3>&1 9>&1 | cat; softib down` // cat ends only if the daemon lets go of the pipe
	if got := m.Run("sh", "-c", script).Stdout; got != "three\nnine\n" {
		t.Errorf("got %q", got)
	}
}

func TestRunDiesOfItsCommandsSignal(t *testing.T) {
	for _, s := range []syscall.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGSEGV, unix.SIGKILL, unix.SIGPIPE} {
		r := private(t).Try("env", "--default-signal", "sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$", s))
		if status := r.State.Sys().(syscall.WaitStatus); !status.Signaled() || status.Signal() != s || r.Stderr != "" {
			t.Errorf("after %v: %v", s, r)
		}
	}
}

func TestFailuresHaveTheirOwnStatus(t *testing.T) {
	m := harness.Machine(t)
	m.WriteFile("plain", "echo no interpreter line\n")
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"run", 125, "needs a command"},
		{"run --wrong -- true", 125, "unknown flag: --wrong"},
		{"run --link-layer token-ring -- true", 125, "use ib or roce"},
		{"run --private --node node9 -- true", 125, `no node "node9".*node1`},
		{"run --private --fabric x -- true", 125, "cannot go with --fabric"},
		{"run --fabric ../x -- true", 125, "cannot name a fabric"},
		{"status --fabric " + strings.Repeat("x", 40), 1, "is not running"},
		{"status --fabric " + strings.Repeat("x", 41), 1, "use at most 40 letters"},
		{"run --fabric private-x -- true", 125, "belong to softib run --private"},
		{"run --topology ring:3 -- true", 125, `"ring:3" is not a file`},
		{"run --link-layer roce --sm none -- true", 125, "RoCE has no subnet manager"},
		{"run --private --node auto -- true", 125, "needs a launcher"},
		{"run --private -- no-such-program", 127, "command not found"},
		{"run --private -- ./plain", 126, "permission denied"},
		{"up --topology ring:3", 1, "is not a file"},
		{"status", 1, "fabric default is not running; softib up starts it"},
		{"addr node1 --fabric other", 1, "fabric other is not running; softib up --fabric other starts it"},
		{"help nosuch", 1, `unknown command "nosuch"`},
		{"-- true", 1, `"true" was not run.*softib run --`},
		{"up lab", 1, `up takes only flags, not "lab"`},
		{"link down node1 1", 1, "link down takes one argument"},
		{"explore -- no-such-program", 127, "command not found"},
		{"link sideways node1:1", 1, "down or up"},
		{"down", 0, "not running"},
	} {
		m.Try(harness.Argv("%s %s", harness.Softib(t), c.args)...).WantStatus(c.status).Want("^softib: .*" + c.want)
	}
	m.Run("sh", "-c", "chmod +x plain; softib run --private -- ./plain").Want("^no interpreter line$")
}

func TestRunFindsTheDiagnosticsOffAnOrdinaryUsersPath(t *testing.T) {
	harness.Require(t, "ibstat")
	private(t).WithEnv("PATH=/usr/bin:/bin").Run("ibstat").Want("State: Active")
}

func TestUsersTextStaysText(t *testing.T) {
	m := harness.Machine(t)
	m.Try(harness.Softib(t), "run", "--\x1b[2J", "true").Want(`\\x1b\[2J`).Reject("\x1b")
}

func TestSignalsToRunReachTheCommand(t *testing.T) {
	p := private(t).Start(harness.CompileC(t, "testdata/signals.c"))
	p.AwaitOutput("ready")
	for _, name := range []string{"HUP", "INT", "QUIT", "USR1", "USR2", "WINCH", "TERM"} {
		unix.Kill(p.PID(), unix.SignalNum("SIG"+name))
		p.AwaitOutput("got " + name)
	}
	p.Wait().WantStatus(42)
}

func TestIgnoredHangupStaysIgnored(t *testing.T) {
	m := harness.Machine(t)
	m.Run("nohup", "softib", "run", "--private", "--", "sh", "-c", "kill -HUP $$; echo alive").Want("alive")
}

// terminal runs a command line on a terminal of its own.
func terminal(t *testing.T, line string) *harness.Process {
	m := harness.Machine(t)
	return m.WithEnv("SHELL=/bin/sh", "TERM=dumb").Start("env", "--default-signal", "script", "-qefc", line, "/dev/null")
}

func TestCtrlCArrivesOnce(t *testing.T) {
	harness.Require(t, "script")
	p := terminal(t, "trap : INT; softib run --private -- "+harness.CompileC(t, "testdata/signals.c")+"; exit")
	run := number(t, p.AwaitOutput(`below (\d+)\.`)[1])
	// While run is stopped, a copy that it sent could not merge with the terminal's.
	unix.Kill(run, unix.SIGSTOP)
	harness.Eventually(t, "run has stopped", func() bool { return state(run) == "T" })
	io.WriteString(p.Stdin, "\x03")
	p.AwaitOutput("got INT from terminal")
	unix.Kill(run, unix.SIGCONT)
	// A signal is passed on only after those that came before it.
	for _, name := range []string{"PWR", "INT", "TERM"} {
		unix.Kill(run, unix.SignalNum("SIG"+name))
		p.AwaitOutput("got " + name + " from process")
	}
	p.Wait().Want(`INT from terminal\s+got PWR from process\s+got INT from process\s+got TERM`)
}

func TestJobControl(t *testing.T) {
	harness.Require(t, "script", "bash")
	p := terminal(t, "exec bash --norc --noediting -i")
	io.WriteString(p.Stdin, `softib run --private -- sh -c 'echo pid $$.; read line; echo "read <$line>"; exit 3'`+"\n")
	command := number(t, p.AwaitOutput(`pid (\d+)\.`)[1])
	io.WriteString(p.Stdin, "\x1a")
	p.AwaitOutput("Stopped")
	if got := state(command); got != "T" {
		t.Errorf("after Ctrl-Z the command's state is %s", got)
	}
	io.WriteString(p.Stdin, "echo stopped by $(kill -l $?); fg; exit\n")
	p.AwaitOutput("stopped by TSTP")
	io.WriteString(p.Stdin, "more\n")
	p.AwaitOutput("read <more>")
	p.Wait().WantStatus(3)
}

func TestProgressIsDrawnOnlyOnATerminal(t *testing.T) {
	harness.Require(t, "script")
	m := harness.Machine(t)
	const load = "softib run --topology /dev/fd/8 -- echo ready 8<topology"
	const file = `Ca 1 "a"\n[1] "b"[1]\n\nCa 1 "b"\n[1] "a"[1]\n`
	// The topology arrives only once the bar is there.
	p := terminal(t, fmt.Sprintf("mkfifo topology; (read go </dev/tty; printf '%s') >topology & %s", file, load))
	p.AwaitOutput(`softib: loading the topology +0% \|`)
	io.WriteString(p.Stdin, "\n")
	p.Succeed().Want("ready")

	if r := m.Run("sh", "-c", fmt.Sprintf("mkfifo topology; (sleep 0.3; printf '%s') >topology & %s", file, load)); r.Output() != "ready\n" {
		t.Errorf("with no terminal: %v", r)
	}
}

func TestRunKeepsTheUsersPreloadAndSanitizerOptions(t *testing.T) {
	private(t).WithEnv("LD_PRELOAD=libm.so.6", "ASAN_OPTIONS=detect_leaks=0").
		Run("softib", "run", "--", "env").
		Want(`^LD_PRELOAD=libm.so.6:/[^:]*libsoftib[^:]*$`, `^ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0$`)
}

func TestRefusalsAreShownOnlyToTheRunThatFailed(t *testing.T) {
	harness.Require(t, "ibv_rc_pingpong")
	f := harness.Start(t)
	// No adapter has a CQ this deep.
	const refused = "ibv_rc_pingpong -r 100000000"
	node := f.Node("node1")
	node.Try("sh", "-c", refused+"; exit 9").WantStatus(9).Want(`^softib: refused: node1 \(ibv_rc_pingpong, pid \d+\): .*100000001`)
	node.Run("sh", "-c", refused+"; true").Reject("softib:")
	node.Try("false").Reject("softib:")
	f.Softib("why").Want(`refusal .*100000001`)
}

func TestWhyOutlastsTheDefaultFabric(t *testing.T) {
	harness.Require(t, "ibv_rc_pingpong")
	m := harness.Machine(t)
	m.Try(harness.Argv("%s run -- ibv_rc_pingpong -r 100000000", harness.Softib(t))...)
	awaitDefaultEnd(t, m)
	m.Run(harness.Softib(t), "why").Want("has ended", "100000001")
}
