package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
)

// reportStragglers names the programs that are about to lose their adapters with a private fabric.
func reportStragglers(c *control.Client) {
	const shown = 5
	programs := stragglers(c)
	if len(programs) == 0 {
		return
	}
	var names []string
	for _, p := range programs[:min(len(programs), shown)] {
		names = append(names, fmt.Sprintf("%s (pid %d) on %s", p.Name, p.PID, p.Node))
	}
	if more := len(programs) - shown; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	say("the command has ended, and its fabric with it, while programs were still attached: %s; "+
		"wait for them in the command, or start a fabric with softib up", strings.Join(names, ", "))
}

// stragglers gives a moment to programs that the command has told to end.
func stragglers(c *control.Client) (programs []control.ProgramStatus) {
	const looks, pause = 25, 20 * time.Millisecond
	for range looks {
		if c.Call(control.Request{Op: control.OpPrograms}, &programs) != nil {
			return nil
		}
		programs = slices.DeleteFunc(programs, func(p control.ProgramStatus) bool { return p.PID > 0 && unix.Kill(p.PID, 0) == unix.ESRCH })
		if len(programs) == 0 {
			break
		}
		time.Sleep(pause)
	}
	return programs
}
