package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// A check returns what it found, or what is wrong and how to put it right.
type check struct {
	name string
	run  func() (string, error)
}

// A note is what a check returns for something that softib works in spite of.
type note struct{ error }

func notef(format string, args ...any) error { return note{fmt.Errorf(format, args...)} }

var machineChecks = []check{
	{"/proc", checkProc},
	{"runtime directory", control.RuntimeDir},
	{"loopback", checkLoopback},
	{"providers", checkProviders},
	{"shim", checkShim},
	{"compiler", checkCompiler},
	{"ptrace policy", checkPtracePolicy},
	{"open files", checkOpenFiles},
	{"locked memory", checkLockedMemory},
	{"file size", checkFileSize},
}

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine, and try a transfer",
		Long: `Check this machine, try a transfer, and say how to fix what is wrong.
A FAIL keeps softib from working, and makes the status 1. A note does not.`,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error {
			var failed []string
			for _, c := range machineChecks {
				if !c.report() {
					failed = append(failed, c.name)
				}
			}
			if len(failed) > 0 {
				return fmt.Errorf("no transfer was tried; put these right first: %s", strings.Join(failed, ", "))
			}
			check{"namespaces", checkNamespaces}.report()
			check{"qemu", checkQEMU}.report()
			if !(check{"transfer", checkTransfer}).report() {
				return errors.New("the transfer failed")
			}
			return nil
		},
	}
}

// report runs the check, prints one line, and says whether softib can work.
func (c check) report() (passed bool) {
	verdict := "ok"
	found, err := c.run()
	if _, ok := err.(note); ok {
		verdict, found = "note", err.Error()
	} else if err != nil {
		verdict, found = "FAIL", err.Error()
	}
	fmt.Printf("%-4s  %-17s  %s\n", verdict, c.name, why.Printable(strings.Join(strings.Fields(found), " ")))
	return verdict != "FAIL"
}
