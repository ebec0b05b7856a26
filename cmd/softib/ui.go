package main

import (
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/web"
)

func uiCommand() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live page of the fabric, and Prometheus metrics",
		Long: `Serve a live page of the fabric on 127.0.0.1, and Prometheus metrics at /metrics.
It prints the address to open, and runs until Ctrl-C or the fabric's end.

The address holds a token that every request needs. It is random, unless
` + web.TokenVariable + ` sets it.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := dialOrDefault(cmd)
			if err != nil {
				return err
			}
			defer c.Close()
			server, err := web.Listen(c, port)
			if err != nil {
				return err
			}
			defer server.Close()
			interrupted, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			fmt.Println(server.URL())
			select {
			case <-interrupted.Done():
			case <-c.Ended():
				logf("%v", c.Err())
			}
			return nil
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the TCP `PORT` to listen on (default: a free one)")
	return cmd
}
