package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by scripts/release, through the linker.
var release string

// version is the release, or else what the go command recorded: a tag, or a commit and its time.
func version() string {
	module := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", cmp.Or(release, module), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print softib's version",
		Args:  noArguments,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Println("softib version", cmd.Root().Version) },
	}
}
