// Softib runs unmodified RDMA programs on an InfiniBand fabric in user space.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/child"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// statusOwnFailure tells softib's failure from that of the command it runs, as env and timeout do.
const statusOwnFailure = 125

func main() {
	control.OnBusy = func(err *control.StalledError) { logf("%v; still waiting", err) }
	root := rootCommand()
	if isAgent(os.Args[0]) {
		root.SetArgs(append([]string{"ssh"}, os.Args[1:]...))
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	logf("%v", err)
	if failed, ok := errors.AsType[*child.StartError](err); ok {
		os.Exit(failed.Status())
	}
	switch cmd.Name() {
	case "run", "explore", "qemu":
		os.Exit(statusOwnFailure)
	case "ssh":
		os.Exit(statusSSHFailure)
	}
	os.Exit(1)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "softib",
		Short: "Run RDMA programs on an InfiniBand fabric in user space",
		Example: `  softib run --node node1 -- ib_write_bw &
  softib wait node1:18515
  softib run --node node2 -- ib_write_bw node1`,
		RunE:          runRoot,
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version(),
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.PersistentFlags().String("fabric", "", "the fabric's `NAME`, or OWNER/NAME for another user's (default: that of the enclosing softib run, else \"default\")")
	cobra.EnableCommandSorting = false
	root.AddCommand(runCommand(), sshCommand(), waitCommand(), exploreCommand(), qemuCommand(), pciCommand(),
		upCommand(), downCommand(), envCommand(), statusCommand(), hostsCommand(), addrCommand(),
		linkCommand(), nodeCommand(), faultCommand(), whyCommand(), captureCommand(), topologyCommand(),
		uiCommand(), doctorCommand(), versionCommand(), manCommand(), daemonCommand(), guardCommand())
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it has just been added
	help.Args = checkHelpTopic
	return root
}

// logf writes a message of softib's to standard error. It escapes control characters, since a message may quote a user's text.
func logf(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = why.Printable(strings.ReplaceAll(line, "\t", "    "))
	}
	fmt.Fprintln(os.Stderr, "softib:", strings.Join(lines, "\n"))
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

func fabricName(cmd *cobra.Command) string { return cmd.Flag("fabric").Value.String() }

// dial connects to the command's fabric, which must be running.
func dial(cmd *cobra.Command) (*control.Client, error) {
	place, err := control.Find(fabricName(cmd))
	if err != nil {
		return nil, err
	}
	c, err := control.Dial(place, false)
	if errors.Is(err, control.ErrNotRunning) && !place.IsPrivate() && place.IsOwn() {
		err = fmt.Errorf("%w; %s starts it", err, upCommandLine(place))
	}
	return c, err
}

func upCommandLine(place control.Place) string {
	if place.Name() == control.DefaultName {
		return "softib up"
	}
	return "softib up --fabric " + place.Name()
}

// dialOrDefault starts the default fabric if need be, for questions that a script asks before its first run.
func dialOrDefault(cmd *cobra.Command) (*control.Client, error) {
	if place, err := control.Find(fabricName(cmd)); err == nil && place.Name() == control.DefaultName {
		return open(place, control.Shape{}, "")
	}
	return dial(cmd)
}

// callDaemon connects, makes one call, and disconnects.
func callDaemon[T any](connect func(*cobra.Command) (*control.Client, error), cmd *cobra.Command, request control.Request) (result T, err error) {
	c, err := connect(cmd)
	if err != nil {
		return result, err
	}
	defer c.Close()
	err = c.Call(request, &result)
	return result, err
}
