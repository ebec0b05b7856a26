package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fault"
)

// faultRules is the flag --fault.
type faultRules []string

func (r *faultRules) String() string { return strings.Join(*r, " ") }
func (r *faultRules) Type() string   { return "RULE" }

func (r *faultRules) Set(rule string) error {
	*r = append(*r, rule)
	return nil
}

func (r *faultRules) addFlag(cmd *cobra.Command) {
	cmd.Flags().Var(r, "fault", "a fault rule such as drop,rate=0.05 (repeatable); see softib fault --help")
}

// check finds a mistyped rule before any fabric is built for it.
func (r faultRules) check() error {
	for _, rule := range r {
		if err := fault.Check(rule); err != nil {
			return err
		}
	}
	return nil
}

// add adds all the rules or none. Those that are the connection's own end with it.
func (r faultRules) add(c *control.Client, own bool) error {
	ids := make([]fault.ID, len(r))
	for i, rule := range r {
		if err := c.Call(control.Request{Op: control.OpAddFault, Rule: rule, Own: own}, &ids[i]); err != nil {
			for _, id := range ids[:i] {
				_ = c.Call(control.Request{Op: control.OpClearFaults, Fault: id}, nil) // only the first error is reported
			}
			return err
		}
	}
	if len(r) > 0 {
		printFaultWarnings(c)
	}
	return nil
}

// checkFaultsFired runs after the command. It fails a run that would pass although one of its rules never fired.
func (o runOptions) checkFaultsFired(c *control.Client, failed bool) error {
	var faults control.Faults
	err := c.Call(control.Request{Op: control.OpFaults}, &faults)
	ended, hasEnded := errors.AsType[*control.EndedError](err)
	switch {
	case hasEnded && ended.Faults != nil:
		faults = *ended.Faults
	case err != nil && len(o.faults) > 0:
		return unlessCommandFailed(fmt.Errorf("--fault cannot be checked: %w", err), failed)
	}
	var unfired []error
	for _, rule := range faults.Own {
		if rule.Fired == 0 {
			unfired = append(unfired, errors.New(rule.Unfired()))
		}
	}
	// The enclosing run gives the seed for the rules that are not this run's own.
	givesSeed := len(faults.Own) > 0 || len(faults.Rules) > 0 && !o.isEnclosed
	if givesSeed && (failed || unfired != nil) {
		logf("the fault rules' seed was %d; --seed %[1]d makes the same choices", faults.Seed)
	}
	return unlessCommandFailed(errors.Join(unfired...), failed)
}

const faultHelp = `Add, list or clear a running fabric's fault rules. A rule is KIND,key=value,...

On links      drop   corrupt   duplicate   reorder   delay,time=5ms[,jitter=1ms]
              limit,bandwidth=100Mbit   link-down,node=N[,for=1s[,every=5s]]
On cables     dirty,port=N:1,ber=1e-9   retrain,port=N:1,width=1x[,speed=QDR]
              counter,port=N:1,name=symbol_error[,add=100][,every=1s]
On adapters   fail,verb=reg_mr[,errno=ENOMEM]   complete,status=rem_access_err
              hold[,time=1s]   event,type=qp_fatal   move-gids[,for=1s]
On nodes      crash,node=N   freeze,node=N   isolate,node=N
              partition,node=N+M[,peer=P+Q]
On rdma_cm    fail,verb=rdma_connect   timeout,message=req

Where         node=NAME  peer=NAME  port=N  direction=in|out  program=NAME
              instance=N  qp=N  opcode=write  transport=reliable  class=cm
              message=rep
When          rate=0.05  nth=3  after=100  after=2s  count=5`

func faultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fault add|list|clear",
		Short: "Add, list or clear fault rules",
		Long:  faultHelp,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("fault takes add, list or clear, as in: softib fault add drop,rate=0.05")
		},
	}
	list := &cobra.Command{Use: "list", Short: "List the rules, with how often each fired", Args: noArguments, RunE: listFaults}
	list.Flags().Bool("json", false, "print JSON")
	cmd.AddCommand(&cobra.Command{
		Use: "add RULE", Short: "Add a rule, and print its number", Long: faultHelp,
		Args: oneArgument("softib fault add drop,rate=0.05"), RunE: addFault,
	}, list, &cobra.Command{
		Use: "clear [NUMBER]", Short: "Remove one rule, or all", Args: cobra.MaximumNArgs(1), RunE: clearFaults,
	})
	return cmd
}

func addFault(cmd *cobra.Command, args []string) error {
	if err := fault.Check(args[0]); err != nil {
		return err
	}
	var id fault.ID
	err := makeFault(cmd, control.Request{Op: control.OpAddFault, Rule: args[0]}, &id)
	if err == nil {
		fmt.Println(id)
	}
	return err
}

func listFaults(cmd *cobra.Command, _ []string) error {
	faults, err := callDaemon[control.Faults](dial, cmd, control.Request{Op: control.OpFaults})
	if err != nil {
		return err
	}
	if cmd.Flag("json").Value.String() == "true" {
		return printJSON(faults)
	}
	t := newTable(cmd.OutOrStdout())
	t.row("NUMBER", "MATCHED", "FIRED", fmt.Sprintf("RULE (seed %d)", faults.Seed))
	for _, r := range faults.Rules {
		t.row(r.ID, r.Matched, r.Fired, r.Rule)
	}
	return t.Flush()
}

func clearFaults(cmd *cobra.Command, args []string) error {
	request := control.Request{Op: control.OpClearFaults}
	if len(args) == 1 {
		id, err := strconv.Atoi(args[0])
		if err != nil || id < 1 {
			return fmt.Errorf("%q is not a rule's number; softib fault list shows them", args[0])
		}
		request.Fault = fault.ID(id)
	}
	_, err := callDaemon[any](dial, cmd, request)
	return err
}
