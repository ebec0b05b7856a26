package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// FreePort reserves a TCP port until the test ends, against other test processes too.
func FreePort(t T) int {
	t.Helper()
	for range 1000 {
		port := 20000 + rand.IntN(10000) // below the ports that the kernel gives to clients
		reservation, err := net.Listen("unix", fmt.Sprint("@softib-e2e-port-", port))
		if err != nil {
			continue
		}
		if len(tcpStates(t, os.Getpid(), port)) == 0 {
			t.Cleanup(func() { reservation.Close() })
			return port
		}
		reservation.Close()
	}
	t.Fatalf("found no free TCP port")
	return 0
}

// AwaitListening waits until a TCP port listens. It does not connect: many servers accept only once.
func (p *Process) AwaitListening(port int) {
	p.t.Helper()
	const listen = "0A"
	p.Await(fmt.Sprintf("TCP port %d listened", port), func() bool {
		if p.shell.isGuest {
			return p.shell.listensInGuest(port)
		}
		// With --namespaces, softib run stays outside the node, and its child is inside.
		return slices.ContainsFunc(append(othersInGroup(p.PID()), p.PID()), func(pid int) bool {
			return slices.Contains(tcpStates(p.t, pid, port), listen)
		})
	})
}

// othersInGroup lists the processes of a group, apart from its leader.
func othersInGroup(leader int) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		group, err := syscall.Getpgid(pid)
		if err == nil && group == leader && pid != leader {
			pids = append(pids, pid)
		}
	}
	return pids
}

// tcpStates returns the state of every socket with this local port, in a process's network namespace.
func tcpStates(t T, pid, port int) (states []string) {
	t.Helper()
	suffix := fmt.Sprintf(":%04X", port)
	for _, table := range []string{"tcp", "tcp6"} {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		if !os.IsNotExist(err) && pid == os.Getpid() { // another may have just ended
			check(t, err)
		}
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) > 3 && strings.HasSuffix(f[1], suffix) {
				states = append(states, f[3])
			}
		}
	}
	return states
}

// A Pair is the two ends of a program that is called as the pingpongs and perftest are:
// "PROGRAM -p PORT" for the server, and the same with the server's address for the client.
type Pair struct {
	Server, Client Shell
	Addr           string
}

// Pair returns a Pair with its ends on the named nodes.
func (f *Fabric) Pair(server, client string) Pair {
	f.Shell.t.Helper()
	return Pair{Server: f.Node(server), Client: f.Node(client), Addr: f.Addr(server)}
}

// Start starts the server on a free port, then the client.
func (p Pair) Start(argv ...string) (server, client *Process) {
	p.Server.t.Helper()
	port := FreePort(p.Server.t)
	argv = slices.Concat(argv, []string{"-p", strconv.Itoa(port)})
	server = p.Server.Start(argv...)
	server.AwaitListening(port)
	return server, p.Client.Start(append(argv, p.Addr)...)
}

// Run runs both ends, which must exit 0.
func (p Pair) Run(argv ...string) (server, client Result) {
	p.Server.t.Helper()
	server, client = p.Try(argv...)
	if server.Status != 0 || client.Status != 0 {
		p.Server.t.Fatalf("%s: the server ended with status %d and the client with %d", server.line, server.Status, client.Status)
	}
	return server, client
}

// Try is like Run, but an end may fail. The other is then killed, or it would poll for ever.
func (p Pair) Try(argv ...string) (server, client Result) {
	t := p.Server.t
	t.Helper()
	s, c := p.Start(argv...)
	first, second := s, c
	select {
	case <-s.exited:
	case <-c.exited:
		first, second = c, s
	case <-time.After(c.timeout):
		t.Fatalf("%s: both ends still run after %v", s.line, c.timeout)
	}
	if first.Wait().Status != 0 {
		second.Kill()
	}
	return s.Wait(), c.Wait()
}
