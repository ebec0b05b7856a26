package topology

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/softib/softib/internal/wire"
)

// siteFiles describe one fabric.
var siteFiles = []string{"site.iblinkinfo", "site.iblinkinfo-line", "site.lst", "site.db_csv"}

var siteCables = []string{
	"MF0;leaf:MQM9700/U1:1 - gpu07 HCA-1:1 4xNDR",
	"MF0;leaf:MQM9700/U1:2 - store, {rack} 2:1 2xHDR",
	"MF0;leaf:MQM9700/U1:4 - spine:1 12xEDR",
	"spine:3 - store, {rack} 2:2 4xFDR10",
}

func replaced(text string, pairs ...string) string {
	return strings.NewReplacer(pairs...).Replace(text)
}

func without(text, linePattern string) string {
	return regexp.MustCompile(`(?m)^(`+linePattern+`).*\n`).ReplaceAllString(text, "")
}

func TestEachFormatGivesTheSameFabric(t *testing.T) {
	for _, file := range siteFiles {
		want := []Node{
			{"gpu07 HCA-1", []Address{{0xa0000000101, 4, 0}}, 0xa0000000100, 0xa0000000100, 0x2c9, 0x1021, 256, Adapter, 1, false},
			{"store, {rack} 2", []Address{{0xa0000000201, 16, 0}, {0xa0000000202, 17, 0}}, 0xa0000000200, 0xa0000000200, 0x2c9, 0x1003, 256, Adapter, 2, false},
			{"MF0;leaf:MQM9700/U1", []Address{{0xb0000000100, 1, 0}}, 0xb0000000100, 0xb0000000100, 0x2c9, 0xd2f2, 256, Switch, 4, false},
			{"spine", []Address{{0xb0000000200, 2, 0}}, 0xb0000000200, 0xb0000000200, 0x2c9, 0xc738, 256, Switch, 3, false},
		}
		if strings.Contains(file, "iblinkinfo") { // which has no ids
			want[0].VendorID, want[0].DeviceID, want[1].VendorID, want[1].DeviceID = 0, 0, 0, 0
			want[2].DeviceID, want[3].DeviceID = generatedSwitch, generatedSwitch
		}
		topo, err := Parse("any.yaml", []byte(sample(t, file)))
		if err != nil {
			t.Fatal(err)
		}
		same(t, file, cables(topo), siteCables)
		same(t, file, topo.Warnings, nil)
		slices.SortFunc(topo.Nodes, func(a, b Node) int { return int(a.GUID) - int(b.GUID) })
		same(t, file, topo.Nodes, want)
	}
}

func TestEachFormatAsPeopleSaveIt(t *testing.T) {
	for _, file := range append(siteFiles, "slurm.conf") {
		clean := sample(t, file)
		var littleEndian []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
			littleEndian = append(littleEndian, byte(unit), byte(unit>>8))
		}
		for name, text := range map[string]string{
			"CRLF":             replaced(clean, "\n", "\r\n"),
			"byte-order mark":  "\ufeff" + clean,
			"UTF-16":           string(littleEndian),
			"quoted in mail":   replaced(clean, "\n", "\n> "),
			"double spaced":    replaced(clean, "\n", " \n\n"),
			"single spaces":    regexp.MustCompile(" +").ReplaceAllString(clean, " "),
			"no-break spaces":  replaced(clean, " ", "\u00a0"),
			"no final newline": strings.TrimSpace(clean),
			"prompts":          "[root@head ~]# cat it\nibwarn: [4711] mad_rpc: _do_madrpc failed; dport (DR path 0,1)\n" + clean + "me@head:~$ \n",
			"a warning within": replaced(clean, "\nSwitch", "\nsrc/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1 Attr 0x11:0) bad status 110\nSwitch"),
		} {
			topo := mustParse(t, text)
			same(t, file+", "+name, written(t, topo), written(t, mustParse(t, clean)))
			same(t, file+", "+name, topo.Warnings, nil)
		}
	}
}

// A file that is cut anywhere gives a message, or all its cables. The exceptions are the cuts that leave another whole file.
func TestFilesCutShortAreNoticed(t *testing.T) {
	for file, isWholeFile := range map[string]func(string) bool{
		"site.iblinkinfo":      func(string) bool { return false },
		"site.iblinkinfo-line": func(string) bool { return false },
		"site.db_csv":          func(string) bool { return false },
		"site.lst":             func(text string) bool { return strings.Count(text, "PHY=") <= 4 }, // each link once, as ibdiagnet may list them
	} {
		text := sample(t, file)
		for end := range len(text) {
			topo, err := Parse("in", []byte(text[:end]))
			if err == nil && topo.Warnings == nil && !isWholeFile(text[:end]) {
				same(t, fmt.Sprintf("%s up to %q", file, text[max(0, end-40):end]), cables(topo), siteCables)
			}
		}
	}
}

func TestOtherVersionsOfTheFormats(t *testing.T) {
	info, line, lst, db := sample(t, siteFiles[0]), sample(t, siteFiles[1]), sample(t, siteFiles[2]), sample(t, siteFiles[3])
	noLIDs := regexp.MustCompile(`\d+( +\d+\[)`)
	for name, text := range map[string]string{
		"no subnet manager":             replaced(noLIDs.ReplaceAllString(info, "0$1"), "Active/", "Initialize/"),
		"no subnet manager, with lines": noLIDs.ReplaceAllString(line, "65535$1"),
		"--additional":                  replaced(info, "LinkUp)", "LinkUp) (HOQ:16 VL_Stall:7)"),
		"old headings and down ports":   replaced(info, "Switch:", "Switch", "spine:", "spine (LT: 18):", "(                Down/", "( 4X 2.5 Gbps   Down / "),
		"FDR10 seen at the second end":  strings.Replace(lst, "SPD=FDR10", "SPD=10", 1),
		"FDR10 seen at the first end":   replaced(info, `(FDR10) Active/  LinkUp)==>      17`, `Active/  LinkUp)==>      17`),
		"switches called CA":            replaced(lst, "SW Ports:0", "CA Ports:1"),
		"lower case in a .lst":          replaced(lst, "Ports:04", "Ports:0a", "2C9", "2c9"),
		"numbers of ports unknown":      regexp.MustCompile(`Ports:\w+`).ReplaceAllString(lst, "Ports:00"),
		"from a spreadsheet":            replaced(db, "store, ", "store, ", ",", ";", "\n", ";;\n"),
		"tables in another order":       db[strings.Index(db, "START_LINKS"):] + db[:strings.Index(db, "START_LINKS")],
	} {
		topo := mustParse(t, text)
		same(t, name, cables(topo), siteCables)
		same(t, name, len(topo.Nodes), 4)
		same(t, name, topo.Warnings, nil)
	}
}

func TestIblinkinfoOfSomeNodes(t *testing.T) {
	info, line := sample(t, siteFiles[0]), sample(t, siteFiles[1])
	switchesOnly := without(line, "0x00000a")
	for name, c := range map[string]struct {
		text  string
		store []Address
	}{
		"--switches-only":        {without(info, "CA| +0x"), []Address{{0x0002c90300000011, 16, 0}, {0x0002c90300000012, 17, 0}}},
		"--switches-only --line": {switchesOnly, []Address{{0xa0000000201, 16, 0}, {0xa0000000202, 17, 0}}},
		"node GUIDs of peers":    {replaced(switchesOnly, "0201 ", "0200 ", "0202 ", "0200 "), []Address{{0xa0000000201, 16, 0}, {0xa0000000202, 17, 0}}},
	} {
		topo := mustParse(t, c.text)
		same(t, name, cables(topo), siteCables)
		same(t, name, topo.Hosts(), []Host{{"store,", []int32{2}}, {"gpu07", []int32{3}}})
		same(t, name, topo.Nodes[2].Addresses, c.store)
		wantWarning(t, c.text, `"store, {rack} 2" has no lines of its own (like 1 other node)`)
	}
	adaptersOnly := mustParse(t, without(info, `Switch| +\d+ `))
	same(t, "--cas-only", cables(adaptersOnly), slices.Delete(slices.Clone(siteCables), 2, 3))
	same(t, "--cas-only", len(adaptersOnly.Hosts()), 2)
}

func TestMachinesWithOneDescriptionStayApart(t *testing.T) {
	const line = `0x%x "localhost HCA-1" %d %d[  ] ==( 4X 2.5 Gbps Active/ LinkUp)==> 0x900 9 %[2]d[  ] "leaf" ( )` + "\n"
	topo := mustParse(t, fmt.Sprintf(line, 0x101, 1, 1)+fmt.Sprintf(line, 0x202, 2, 2)+fmt.Sprintf(line, 0x1be, 3, 1)+fmt.Sprintf(line, 0x1bf, 4, 1))
	var guids []wire.GUID
	for _, n := range topo.Nodes {
		guids = append(guids, n.GUID)
	}
	same(t, "node GUIDs", guids, []wire.GUID{0x100, 0x200, 0x1be, 0x1bf, 0x900})

	const switchLine = ` 9 %d[  ] ==( 4X 2.5 Gbps Active/ LinkUp)==> %[1]d %d[  ] "localhost HCA-1" ( )` + "\n"
	topo = mustParse(t, "Switch 0x900 leaf:\n"+fmt.Sprintf(switchLine, 1, 1)+fmt.Sprintf(switchLine, 2, 2)+fmt.Sprintf(switchLine, 3, 1))
	same(t, "hosts without GUIDs", len(topo.Hosts()), 3)
}

func TestWhatOnlyADBFileHas(t *testing.T) {
	topo := mustParse(t, replaced(sample(t, "site.db_csv"), ",1,4,2,2048,0,", ",1,4,2,16777216,2,", ",1,0,2,2048,", ",1,0,2,16777216,", `"spine"`, `"the "old" spine"`)+
		"START_SWITCHES\nNodeGUID,ENP0\n0xb0000000100,1\nEND_SWITCHES\n")
	same(t, "LMC", topo.Nodes[0].Addresses, []Address{{0xa0000000101, 4, 2}})
	same(t, "XDR", topo.Cables[0].Rate.String(), "4xXDR")
	same(t, "description", topo.Nodes[2].Description, `the "old" spine`)
	same(t, "enhanced port 0", [2]bool{topo.Nodes[2].EnhancedPort0, topo.Nodes[3].EnhancedPort0}, [2]bool{false, true})
}

func wantWarning(t *testing.T, text, want string) {
	t.Helper()
	warnings := mustParse(t, text).Warnings
	if !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, want) }) {
		t.Errorf("%.200q: got warnings %q, want %s", text, warnings, want)
	}
}

func TestFaultsOfTheListFormats(t *testing.T) {
	info, line, lst, db := sample(t, siteFiles[0]), sample(t, siteFiles[1]), sample(t, siteFiles[2]), sample(t, siteFiles[3])
	const twin = "Switch: 0x%d s:\n 0 1[  ] ==( 4X 2.5 Gbps Initialize/ LinkUp)==> 0 1[  ] \"s\" ( )\n"
	for text, want := range map[string]string{
		without(info, "CA: gpu"):                        "in:1: this port's heading is missing",
		without(info, "Switch: 0x00000b0000000100"):     `in:10: port 1 of "spine" already has a line at in:7`,
		replaced(info, "gpu07 HCA-1:", "gpu07"):         "in:1: the heading",
		replaced(info, "==( 2X", "==( 2Xibwarn: [1]\n"): "in:4: a port's line is as in",
		replaced(info, "106.25", "400"):                 `in:2: "400" is not the speed of a lane`,
		without(info, "CA|.*LinkUp"):                    "without --down",
		fmt.Sprintf(twin+twin, 1, 2):                    "in:2: several nodes have the LID 0",
		line + line:                                     `in:11: port 1 of "gpu07 HCA-1" already has a line at in:1`,
		replaced(lst, "PN:04", "PN:05"):                 `in:4: there is no port 5 of "MF0;leaf:MQM9700/U1", which has 4`,
		replaced(lst, "CA-SM", "**"):                    `in:2: "**" is no type of node`,
		replaced(lst, "LID:0004", "LID:C000"):           `in:1: the LID is "49152"`,
		replaced(lst, "} { SW", "}\n{ SW"):              "in:1: a link has two ports",
		replaced(db, "NumPorts", "Ports"):               "in:4: a table's first line names its columns, and this one lacks NumPorts",
		replaced(db, `"spine",3,2`, `"spine",3,7`):      `in:7: NodeType is "7"`,
		replaced(db, ",713,1\nEND", "\nEND"):            "in:8: this row has 7 values, and its table has 9 columns (in:4)",
		without(db, "END_NODES"):                        "in:10: a table starts here, but that at in:3 has had no END_NODES",
		db + db:                                         "there is already a table of NODES at in:4",
	} {
		wantError(t, text, want)
	}
	for text, want := range map[string]string{
		replaced(info, "106.25 Gbps", "undefined (7)"):                                                                     `in:2: the rate of port 1 of "gpu07 HCA-1" was unknown`,
		replaced(info, `Down/ Polling)==>             [  ] "" ( )`, `4X 2.5 Gbps Active/ LinkUp)==> "Port not available"`): `in:13: port 3 of "MF0;leaf:MQM9700/U1" is up, but its peer did not answer`,
		replaced(lst, "SPD=100", "SPD=??"):                                                                                 `in:1: the rate of port 1 of "gpu07 HCA-1" was unknown`,
		without(lst, ".*PN:04 } {"):                                                                                        `in:4: this line leads to port 4 of "MF0;leaf:MQM9700/U1", which has no line of its own`,
		replaced(db, ",2048,", ",131072,"):                                                                                 `the rate of port 1 of "gpu07 HCA-1" was unknown`,
		without(db, `"gpu07`):                                                                                              "0x00000a0000000100 is not in the table of nodes",
	} {
		wantWarning(t, text, want)
	}
}

func fuzzFormat(f *testing.F, files ...string) {
	for _, file := range files {
		f.Add(sample(f, file))
	}
	fuzzReader(f)
}

func FuzzIblinkinfo(f *testing.F) { fuzzFormat(f, "site.iblinkinfo", "site.iblinkinfo-line") }
func FuzzLST(f *testing.F)        { fuzzFormat(f, "site.lst") }
func FuzzDBCSV(f *testing.F)      { fuzzFormat(f, "site.db_csv") }
func FuzzSlurm(f *testing.F)      { fuzzFormat(f, "slurm.conf") }
