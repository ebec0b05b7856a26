package subnet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// The hosts of a generated tree have LIDs 1 and up, and its switches follow.
const (
	smallTree = "fat-tree:4,2" // 8 hosts, leaves with LIDs 9 to 12, and 2 spines
	first     = "node00001"
	last      = "node00008"
)

// startOpenSM runs OpenSM until its subnet is up. Its timeout allows for a busy machine.
func startOpenSM(node harness.Shell, args ...string) *harness.Process {
	p := node.StartOpenSM(args...)
	p.AwaitOutput("SUBNET UP")
	return p
}

func TestDiagnosticsSeeTheBuiltInManager(t *testing.T) {
	node := harness.Start(t, "--topology", "fat-tree:4,3").Node("node00016")
	node.Run("sminfo").Want(`sm lid 17 sm guid 0x2c90400000010, .* priority 0 state 3 SMINFO_MASTER`)
	node.Run("sminfo", "-D", "0,1,3,3,1,1").Want(`sm guid 0x2c90400000010, .* SMINFO_MASTER`)
	node.Run("ibstat").Want("State: Active", "Base lid: 16\n", "SM lid: 17\n")
	node.Run("saquery", "-s").Want(`IsSM ports\nPortInfoRecord dump:\n\s+EndPortLid\.+17\n(.+\n){4}\nIsSMdisabled`)
	node.Run("saquery", "SMIR").Want(`LID\.+17\n`, `SMState\.+3\n`)
	node.Run("saquery", "-g").Want("ff12:401b:ffff::ffff:ffff")
	node.Run("saquery", "-L", "node00011 HCA-1").Want(`^11\n`)
	node.Run("ibaddr", "-G", "0x2c903000000b1").Want("LID start 0xb end 0xb")

	const switches, lids = 20, 36
	if tables := node.Run("dump_fts").Reject("unknown").Stdout; count(fmt.Sprintf(`(?m)^%d valid lids`, lids), tables) != switches {
		t.Errorf("not every switch routes every LID:\n%s", tables)
	}
	node.Run("ibroute", "17").Want(`0x0001 001 : .*node00001`, `0x0002 002 : .*node00002`, `0x0003 003`, `0x0004 004`, `0x0011 000`)
	node.Run("ibtracert", "1", "16").Want(`(?s)"leaf0001".*"spine000[12]".*"core000\d".*"spine000[78]".*"leaf0008".*To ca .*node00016`)
}

// records returns a table from saquery, in no order and without the fields that are each manager's choice.
func records(node harness.Shell, kind string, choices ...string) []string {
	text := node.Run("saquery", "-t", "30000", "--smkey", "1", kind).Stdout
	for _, field := range choices {
		text = regexp.MustCompile(`(?m)^\s*`+field+`.*\n`).ReplaceAllString(text, "")
	}
	return slices.Sorted(slices.Values(regexp.MustCompile(`(?m)^\S.* dump:\n`).Split(text, -1)[1:]))
}

func TestAdministratorAgreesWithOpenSMAndGivesWayToIt(t *testing.T) {
	f := harness.Start(t, "--topology", smallTree)
	node := f.Node(last)
	const ends, ports, cables, switches = 14, 8 + 6*5, 16, 6
	tables := []struct {
		kind    string
		size    int
		choices []string
	}{
		{"NR", ends, nil},
		{"LR", 2 * cables, nil},
		{"GIR", ends, nil},
		{"PKTR", ports, nil},
		// OpenSM gives a path from a port to itself no lifetime.
		{"PR", ends * ends, []string{"pkt_life"}},
		{"PIR", ports, []string{"SMLid", "CapMask", "Is", "LocalPort", "VLStall", "HoqLife", "OperVLs", "PartEnforce",
			"LocalPhysErr", "OverrunErr", "ClientReregister", "MkeyLeasePeriod", "Options"}},
		{"SWIR", switches, []string{"LifeTime", "Multicast"}},
		{"LFTR", switches, []string{`\d`}},
	}
	builtin := map[string][]string{}
	for _, table := range tables {
		if builtin[table.kind] = records(node, table.kind, table.choices...); len(builtin[table.kind]) != table.size {
			t.Errorf("%s has %d records, want %d", table.kind, len(builtin[table.kind]), table.size)
		}
	}
	for kind, want := range map[string]int{"SL2VL": 8 + switches*5*5, "VLAR": 2 * ports, "MCMR": 1, "SR": 0, "IIR": 0, "MFTR": 0} {
		if got := len(records(node, kind)); got != want {
			t.Errorf("%s has %d records, want %d", kind, got, want)
		}
	}

	opensm := startOpenSM(f.Node(first))
	node.Run("sminfo").Want(`sm lid 1 sm guid 0x2c90300000011, .* SMINFO_MASTER`)
	if managers := node.Run("saquery", "-s").Stdout; count("EndPortLid", managers) != 1 {
		t.Errorf("OpenSM is not the only manager:\n%s", managers)
	}
	for _, table := range tables {
		same(t, table.kind+" beside OpenSM's", builtin[table.kind], records(node, table.kind, table.choices...))
	}

	opensm.Kill()
	harness.Eventually(t, "the built-in manager is back", func() bool { return strings.Contains(node.Try("sminfo").Stdout, "sm lid 9 ") })
	same(t, "paths afterwards", records(node, "PR", "pkt_life"), builtin["PR"])
}

func TestTwoHundredProgramsAreAttachedAtOnce(t *testing.T) {
	harness.Slow(t)
	const programs = 200
	f := harness.Start(t, "--topology", fmt.Sprintf("star:%d", programs+1))
	for i := 1; i <= programs; i++ {
		f.Node(fmt.Sprint("node", i)).Start("ibping", "--Server")
	}
	harness.Eventually(t, "all are attached", func() bool {
		var status struct{ Programs []struct{} }
		f.Status(&status)
		return len(status.Programs) == programs
	})
	// A server that is attached may not have registered yet.
	script := fmt.Sprintf(`for lid in $(seq %d); do until ibping -f -c 1 -L $lid | grep ' 1 received'; do :; done; done`, programs)
	if answers := f.Node(fmt.Sprint("node", programs+1)).Run("sh", "-c", script).Stdout; count("1 received", answers) != programs {
		t.Errorf("not all answered:\n%s", answers)
	}
}

func TestManagerFollowsIbportstate(t *testing.T) {
	node := harness.Start(t, "--topology", smallTree).Node(first)
	uplink := func(to string) string { return node.Run("ibtracert", "1", to).Find(`\[(\d)\] -> switch .*"spine`)[1] }
	usual := uplink("8")
	node.Run("ibportstate", "9", usual, "disable")
	if uplink("8") == usual {
		t.Errorf("the route still leaves by the disabled port %s", usual)
	}
	node.Run("ibportstate", "9", usual, "enable")
	if now := uplink("8"); now != usual {
		t.Errorf("the route stays on port %s with port %s back", now, usual)
	}
	node.Run("ibportstate", "8", "1", "lid", "900")
	node.Run("ibtracert", "1", "900").Want(`To ca .*"node00008 HCA-1"`)
}
