package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

type whyOptions struct{ asJSON, follow bool }

func whyCommand() *cobra.Command {
	var o whyOptions
	cmd := &cobra.Command{
		Use:   "why",
		Short: "Show recent refusals and errors, each with its cause",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.follow {
				return o.followLog(cmd)
			}
			return o.showLog(cmd)
		},
	}
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print a JSON array; with --follow, a JSON object on each line")
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "go on printing new entries until the fabric ends")
	return cmd
}

func (o whyOptions) showLog(cmd *cobra.Command) error {
	entries, err := callDaemon[[]why.Entry](dial, cmd, control.Request{Op: control.OpWhy})
	if errors.Is(err, control.ErrNotRunning) {
		entries, err = lastEntries(cmd, err)
	}
	switch {
	case err != nil:
		return err
	case o.asJSON:
		return printJSON(append([]why.Entry{}, entries...))
	case len(entries) == 0:
		logf("nothing has been refused, and nothing has failed")
	}
	return o.printEntries(entries)
}

// followLog prints an entry again when it has come again, with its new count.
func (o whyOptions) followLog(cmd *cobra.Command) error {
	const poll = 100 * time.Millisecond
	c, err := dial(cmd)
	if errors.Is(err, control.ErrNotRunning) {
		entries, err := lastEntries(cmd, err)
		return errors.Join(err, o.printEntries(entries))
	} else if err != nil {
		return err
	}
	defer c.Close()
	var printed uint64
	for {
		var entries []why.Entry
		err := c.Call(control.Request{Op: control.OpWhy, After: printed}, &entries)
		if _, ended := errors.AsType[*control.EndedError](err); ended {
			return o.printEntries(c.Unread())
		}
		if err = errors.Join(err, o.printEntries(entries)); err != nil {
			return err
		}
		if len(entries) > 0 {
			printed = entries[len(entries)-1].Serial
		}
		time.Sleep(poll)
	}
}

func (o whyOptions) printEntries(entries []why.Entry) (err error) {
	for i := 0; i < len(entries) && err == nil; i++ {
		if o.asJSON {
			err = json.NewEncoder(os.Stdout).Encode(entries[i])
		} else {
			_, err = fmt.Printf("%s %-10s %v\n", entries[i].Time.Format(time.TimeOnly), entries[i].Kind, entries[i])
		}
	}
	return err
}

// lastEntries reads the log that an ended fabric left. An on-demand fabric has often ended by the time the user asks.
func lastEntries(cmd *cobra.Command, notRunning error) ([]why.Entry, error) {
	place, err := control.Find(fabricName(cmd))
	if err != nil {
		return nil, err
	}
	entries, err := place.LoadLog()
	if err != nil {
		return nil, notRunning
	}
	logf("fabric %s has ended; this is what it recorded", place.Name())
	return entries, nil
}
