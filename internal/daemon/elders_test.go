package daemon

import (
	"bufio"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/process"
)

// startShell returns once the shell has its environment. It ends with the test.
func startShell(t *testing.T, hasOwnSession bool, mark process.Mark) (pid int) {
	shell := exec.Command("sh", "-c", "echo; read line")
	shell.Env, shell.SysProcAttr = []string{mark.Variable()}, &syscall.SysProcAttr{Setsid: hasOwnSession}
	input, output := must(shell.StdinPipe()), must(shell.StdoutPipe())
	check(shell.Start())
	t.Cleanup(func() {
		input.Close()
		shell.Wait()
	})
	must(bufio.NewReader(output).ReadString('\n'))
	return shell.Process.Pid
}

func TestAProgramWithNoRunHasNoUnrelatedElders(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	startShell(t, true, 0)
	startShell(t, true, d.id.Mark(1, 0))
	startShell(t, true, process.NewFabric().Mark(0, 0))
	related := []int{startShell(t, true, d.id.Mark(0, 0)), startShell(t, false, 0)}
	self, _ := process.Lookup(startShell(t, false, d.id.Mark(0, 0)))
	// If the ids have just started again from the lowest, one may count as younger than the program.
	related = slices.DeleteFunc(related, func(pid int) bool {
		p, _ := process.Lookup(pid)
		return process.OldestFirst(p, self) > 0
	})

	var elders cluster.Elders
	d.poller.Do(func() { elders = d.findElders(self.PID, d.fabric.cluster.Hosts[0], nil) })
	slices.Sort(related)
	slices.Sort(elders.Namesakes)
	if !slices.Equal(elders.Namesakes, related) || elders.Rivals != len(related) {
		t.Errorf("the elders are %+v, want %v", elders, related)
	}
}
