package harness

import (
	"fmt"
	"io"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func TestResultHasOutputAndStatus(t *testing.T) {
	r := Machine(t).WithEnv("WORD=out").Try("sh", "-c", "echo $WORD; echo err >&2; exit 3")
	if r.Stdout != "out\n" || r.Stderr != "err\n" || r.Status != 3 {
		t.Errorf("got %v", r)
	}
}

func TestExplanationIsTakenOutOfAProgramsLine(t *testing.T) {
	const explanation, refusal = "softib: node1 qp 0x11 (cat, pid 7): why\n", "softib: refused: node1 (cat, pid 7): why\n"
	r := Machine(t).Run("sh", "-c", `printf %s "$0" >&2`, refusal+"cat: "+explanation+"no such file\n"+explanation)
	if want := refusal + explanation + "cat: no such file\n" + explanation; r.Stderr != want {
		t.Errorf("got %q, want %q", r.Stderr, want)
	}
}

func TestUnprivilegedIsNotRootAndCanWrite(t *testing.T) {
	Unprivileged(t).Run("sh", "-c", "touch file $HOME/file && id -u").Want(`^[1-9]\d*$`)
}

func TestKillEndsChildren(t *testing.T) {
	p := Machine(t).Start("sh", "-c", "sleep 1000 & read line; echo $line $!; wait")
	io.WriteString(p.Stdin, "child\n")
	child, _ := strconv.Atoi(p.AwaitOutput(`child (\d+)\n`)[1])
	fd, err := unix.PidfdOpen(child, 0)
	check(t, err)
	defer unix.Close(fd)
	p.Kill()
	Eventually(t, fmt.Sprintf("process %d has ended", child), func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n == 1
	})
	if got := p.Wait().Status; got != 128+9 {
		t.Errorf("status %d, want that of SIGKILL", got)
	}
}

func TestClientFindsServerListening(t *testing.T) {
	s, port := Machine(t), FreePort(t)
	server := s.Start(Argv("qperf -lp %d", port)...)
	server.AwaitListening(port)
	s.Run(Argv("qperf -lp %d -ws 0 127.0.0.1 conf quit", port)...).Want("rem_node")
	server.Succeed()
}
