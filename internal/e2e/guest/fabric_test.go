package guest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("Manual", checkManual)
	register("StatusAndCapture", checkStatusAndCapture)
	register("FaultRules", checkFaultRules)
	register("Explanations", checkExplanations)
}

const manualPage = "docs/virtual-machines.md"

func checkManual(t *testing.T, r rig) {
	r.a.Script("%s", harness.CodeUnder(t, manualPage, "In the guest")).Want(" 0% packet loss")
}

const pingpongBytes = 2 * 10 * 8192

// pingpong has its server in the first guest, and its client in the second.
func (r rig) pingpong() harness.Pair {
	return harness.Pair{Server: r.a.Shell, Client: r.b.Shell, Addr: r.a.Addr()}
}

func (r rig) runPingpong() {
	_, client := r.pingpong().Run(harness.Argv("ibv_rc_pingpong --events --chk -n 10 -s 8192")...)
	client.Want(fmt.Sprintf("^%d bytes in", pingpongBytes)).Reject("invalid data")
}

func checkStatusAndCapture(t *testing.T, r rig) {
	capture := r.Shell.Start("softib", "capture", "--fabric", r.Name, "--filter", "node=node2", "guests.pcapng")
	capture.AwaitOutput("capturing")
	r.WantLinkBytes(pingpongBytes, r.runPingpong)
	capture.Signal(unix.SIGINT)
	capture.Succeed()
	const rcSendFirst = 0
	r.Shell.Run("tshark", "-r", "guests.pcapng", "-Y", fmt.Sprint("infiniband.bth.opcode == ", rcSendFirst)).Want("RC Send First")

	r.Softib("status").Want(`^\d+ +guest +node1$`, `^\d+ +guest +node2$`, `^node1 +softib0/1 +ACTIVE .* ctx 1 .* qp [1-9]`)
	for _, g := range guestsOf(r.Fabric) {
		r.Shell.Run("cat", fmt.Sprintf("/proc/%d/cmdline", g.PID)).Want("qemu-system-x86_64").Reject("^softib")
	}
}

// withRule runs a function while a fault rule is in force, and wants the rule to have fired.
func (r rig) withRule(rule string, during func()) {
	id := strings.TrimSpace(r.Softib("fault", "add", rule).Stdout)
	defer r.Softib("fault", "clear", id)
	during()
	r.Softib("fault", "list").Want(`^` + id + ` +\d+ +[1-9]\d* `)
}

func checkFaultRules(t *testing.T, r rig) {
	r.withRule("drop,node=node2,direction=out,opcode=send,nth=3,class=data,program=guest", r.runPingpong)

	r.a.Tolerate(`command 0xd failed`, `SW2HW_MPT failed`)
	r.withRule("fail,verb=reg_mr,node=node1", func() {
		r.a.Try("ibv_rc_pingpong").Want("Couldn't register MR")
	})
}

func checkExplanations(t *testing.T, r rig) {
	const cause = `node2 qp \w+ \(guest, pid \d+\): SEND of 8192 bytes failed with status 9 `
	printed := regexp.MustCompile("softib: " + cause)
	// An earlier check may have used up the lines that the command prints at once.
	harness.Eventually(t, "softib qemu has printed the cause", func() bool {
		port := harness.FreePort(t)
		server := r.a.Start(harness.Argv("ibv_rc_pingpong --events -s 64 -p %d", port)...) // too short for the message
		server.AwaitListening(port)
		r.b.Try(harness.Argv("ibv_rc_pingpong --events -s 8192 -p %d %s", port, r.a.Addr())...).Want("remote invalid request error")
		server.Wait()
		return printed.MatchString(r.b.VM.Output())
	})
	r.Softib("why").Want(cause)
}
