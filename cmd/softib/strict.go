package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

func addStrictFlags(cmd *cobra.Command, shape *control.Shape) {
	cmd.Flags().BoolVar(&shape.Memlock, "memlock", false, "refuse registrations past the memlock limit, as hardware does")
	cmd.Flags().BoolVar(&shape.Strict, "strict", false, "--memlock, and fail the run on the bugs that a lenient adapter hides")
}

// checkSwitches refuses a running fabric that lacks a switch that was asked for.
func checkSwitches(name string, asked, has control.Shape) error {
	for _, flag := range []struct {
		name       string
		asked, has bool
	}{
		{"strict", asked.Strict, has.Strict},
		{"memlock", asked.Memlock, has.Memlock},
		{"zero-copy", asked.ZeroCopy, has.ZeroCopy},
	} {
		if flag.asked && !flag.has {
			return fmt.Errorf("fabric %s is already running without --%s: end it with softib down, or name another with --fabric", name, flag.name)
		}
	}
	return nil
}

// judgeStrictly fails a run that broke a rule. A command that failed by itself keeps its status.
func judgeStrictly(c *control.Client, failed bool) error {
	if !c.Hello.Shape.Strict {
		return nil
	}
	var violations []why.Entry
	err := c.Call(control.Request{Op: control.OpViolations}, &violations)
	if err == nil && len(violations) > 0 {
		err = fmt.Errorf("--strict fails the run: %v", violations[0])
	}
	if err != nil && failed {
		say("%v", err)
		return nil
	}
	return err
}
