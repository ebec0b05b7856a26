package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

func statusCommand() *cobra.Command {
	var asJSON, watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show nodes, ports, programs, objects and traffic",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return watchStatus(cmd, asJSON)
			}
			status, err := callDaemon[control.Status](dial, cmd, control.Request{Op: control.OpStatus})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(status)
			}
			return printStatus(cmd.OutOrStdout(), status)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&watch, "watch", false, "show each port's traffic every second, until Ctrl-C")
	return cmd
}

// table aligns columns, and keeps users' text from acting on the terminal.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = why.Printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

func headline(s control.Status) string {
	return fmt.Sprintf("Fabric %s (%s, pid %d): %s, link layer %s, %s delivered",
		s.Fabric, s.Lifetime, s.PID, s.Topology, s.LinkLayer, formatBytes(s.Bytes))
}

func printStatus(w io.Writer, s control.Status) error {
	t := newTable(w)
	t.row(headline(s))
	if s.Slowdown != 0 {
		t.row(fmt.Sprintf("Links run at their rates divided by %v.", slowdownFlag{&s.Slowdown}))
	}
	if s.NeededSlowdown != 0 {
		t.row(fmt.Sprintf("The machine has not kept up with them: use --slowdown %v.", slowdownFlag{&s.NeededSlowdown}))
	}
	m := s.Memory
	if s.ZeroCopy {
		t.row(fmt.Sprintf("Programs' memory: %s read or written in shared pages, %s by copy", formatBytes(m.Shared), formatBytes(m.ProcessVM+m.ProcMem)))
	}
	t.row()
	t.row("NODE", "PORT", "STATE", "LID", "RATE", "ADDRESS", "SENT", "RECEIVED", "OBJECTS")
	for _, node := range s.Nodes {
		for _, adapter := range node.Adapters {
			objects := describeObjects(adapter.Objects)
			for _, p := range adapter.Ports {
				t.row(node.Name, fmt.Sprintf("%s/%d", adapter.Name, p.Port), p.State, p.LID, p.Rate, p.Address,
					formatBytes(p.SentBytes), formatBytes(p.ReceivedBytes), objects)
				objects = "-" // they are the adapter's, so they are shown once
			}
		}
	}
	printUnhealthy(t, s.Unhealthy)
	t.row()
	if len(s.Programs) == 0 {
		t.row("No programs.")
	} else {
		t.row("PID", "PROGRAM", "NODE")
	}
	for _, p := range s.Programs {
		t.row(p.PID, p.Name, p.Node)
	}
	return t.Flush()
}

func printUnhealthy(t table, ports []control.PortHealth) {
	if len(ports) > 0 {
		t.row()
		t.row("UNHEALTHY PORT", "RATE", "ERRORS")
	}
	for _, p := range ports {
		rate := p.Rate
		if p.FullRate != "" {
			rate += " of " + p.FullRate
		}
		var errors []string
		for _, counter := range fabric.ErrorCounters {
			if p.Errors[counter.Name] != 0 {
				errors = append(errors, fmt.Sprintf("%s %d", counter.Name, p.Errors[counter.Name]))
			}
		}
		t.row(fmt.Sprintf("%s:%d", p.Node, p.Port), rate, cmp.Or(strings.Join(errors, ", "), "-"))
	}
}

func describeObjects(o control.Objects) string {
	if o == (control.Objects{}) {
		return "-"
	}
	return fmt.Sprintf("ctx %d pd %d mr %d cq %d qp %d srq %d", o.Contexts, o.PDs, o.MRs, o.CQs, o.QPs, o.SRQs)
}

func formatBytes(bytes uint64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, prefixes := float64(bytes)/1024, "KMGTPE"
	for ; value >= 1024; value /= 1024 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.1f %ciB", value, prefixes[0])
}
