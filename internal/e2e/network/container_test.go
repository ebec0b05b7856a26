package network

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// contained returns a Shell whose commands run through the script that the page shows under that name.
func contained(t *testing.T, sh harness.Shell, name string, args ...string) harness.Shell {
	harness.Require(t, "bwrap")
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "across-machines.md"))
	script := regexp.MustCompile("(?s)```sh\n(#!/bin/sh\n# usage: " + name + " .*?)```").FindSubmatch(page)
	if script == nil {
		t.Fatalf("the page has no script %s: %v", name, err)
	}
	return sh.WithWrapper(append([]string{"sh", sh.WriteFile(name, string(script[1]))}, args...)...)
}

func TestContainersShareAFabric(t *testing.T) {
	f := harness.Start(t)
	on := func(node string) harness.Shell { return contained(t, f.Shell, "on-node", f.Name, node) }
	on("node2").Run("sh", "-c", "echo pid $$; ibv_devinfo").Want(`pid \d\n`, "PORT_ACTIVE")
	command := fmt.Sprintf("rping -a %s -C 10 -S 9000 -V", f.Addr("node1"))
	server := on("node1").Start(harness.Argv("%s -s", command)...)
	f.AwaitListener(server, "node1", rpingPort)
	f.WantBytes(2*10*9000, func() { on("node2").Run(harness.Argv("%s -c", command)...) })
	server.Succeed()
}

func TestAdapterForEachContainer(t *testing.T) {
	near := harness.NewNamespace(t)
	far := near.Sibling()
	near.Cable("eth0", far, 1500)
	near.Configure(1)
	far.Configure(2)
	harness.Softib(t) // puts it on the PATH
	pair := harness.Pair{Server: contained(t, near.Admin, "with-adapter"), Client: contained(t, far.Admin, "with-adapter"), Addr: near.IPv4}
	pair.Server.Run("sh", "-c", "grep CapEff /proc/self/status; ibv_devinfo -v").Want(`CapEff:\s+0+\n`, "::ffff:"+near.IPv4)
	harness.Eventually(t, "the link is up", func() bool { return pair.Client.Try("sh", "-c", "ibv_devinfo | grep PORT_ACTIVE").Status == 0 })
	_, client := pair.Run(harness.Argv("ibv_rc_pingpong -g 1 -e -c -n 20")...)
	client.Want("iters in").Reject("invalid data")
}
