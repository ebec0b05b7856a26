package topology

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/softib/softib/internal/wire"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func mustParse(t testing.TB, text string) *Topology {
	t.Helper()
	topo, err := Parse("in", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func written(t testing.TB, topo *Topology) string {
	t.Helper()
	var out bytes.Buffer
	if err := topo.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// cables lists a topology's cables in a form that a test can spell out.
func cables(topo *Topology) []string {
	var list []string
	for _, c := range topo.Cables {
		ends := []string{
			fmt.Sprintf("%s:%d", topo.Nodes[c.A.Node].Description, c.A.Port),
			fmt.Sprintf("%s:%d", topo.Nodes[c.B.Node].Description, c.B.Port),
		}
		slices.Sort(ends)
		line := fmt.Sprintf("%s - %s %v", ends[0], ends[1], c.Rate)
		if c.Pulled {
			line += " pulled"
		}
		list = append(list, line)
	}
	slices.Sort(list)
	return list
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestIbnetdiscoverOutputKeepsEverything(t *testing.T) {
	topo := mustParse(t, sample(t, "lab.topo"))
	const spine = `old "spine" # lid 9 1xSDR`
	same(t, "nodes", topo.Nodes, []Node{
		{"MF0;leaf:Q3400/U1", []Address{{0xb0000000100, 1, 0}}, 0xb0000000100, 0xb0000000100, 0x2c9, 0xd2f0, 256, Switch, 8, true},
		{spine, []Address{{0xb0000000201, 2, 0}}, 0xb0000000200, 0, 0x8f1, 0xc738, 256, Switch, 4, false},
		{"gpu07 HCA-1", []Address{{0xa0000000101, 4, 2}}, 0xa0000000100, 0xa0000000100, 0x2c9, 0x1023, 256, Adapter, 1, false},
		{"gpu07 HCA-2", []Address{{0xa0000000201, 0, 0}, {0xa0000000200, 8, 0}}, 0xa0000000200, 0xa0000000200, 0x2c9, 0x101b, 256, Adapter, 2, false},
		{"gateway", []Address{{0xc0000000101, 3, 0}}, 0xc0000000100, 0xc0000000100, 0x2c9, 0xcb20, 256, Router, 1, false},
	})
	same(t, "cables", cables(topo), []string{
		"MF0;leaf:Q3400/U1:1 - gpu07 HCA-1:1 4xXDR",
		"MF0;leaf:Q3400/U1:2 - gpu07 HCA-2:2 2xHDR",
		"MF0;leaf:Q3400/U1:7 - " + spine + ":1 12xFDR10",
		"gateway:1 - " + spine + ":3 1xDDR",
	})
	same(t, "hosts", topo.Hosts(), []Host{{"gpu07", []int32{2, 3}}})
	same(t, "warnings", topo.Warnings, nil)
}

func TestFilesAsPeopleHaveThem(t *testing.T) {
	clean := sample(t, "lab.topo")
	want := written(t, mustParse(t, clean))
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	var littleEndian []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + replace("\n", "\r\n"))) {
		littleEndian = append(littleEndian, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"byte-order mark":  "\ufeff" + clean[strings.Index(clean, "vendid"):],
		"UTF-16":           string(littleEndian),
		"spaces for tabs":  replace("\t", "    "),
		"tabs deleted":     replace("\t", ""),
		"far LIDs unset":   replace(`" lid 4 `, `" lid 65535 `),
		"no-break spaces":  replace("\t", "\u00a0"),
		"indented":         replace("\n", "\n    "),
		"quoted in mail":   replace("\n", "\n> "),
		"double spaced":    replace("\n", "\n\n"),
		"no blank lines":   replace("\n\n", "\n"),
		"no final newline": strings.TrimSpace(clean),
		"prompts": "[root@head ~]# ibnetdiscover &\n[1] 4711\nibwarn: [4711] mad_rpc: _do_madrpc failed; dport (DR path 0,1)\n" +
			"src/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,3 Attr 0x11:0) bad status 110\nSwitch configuration follows\n" +
			clean + "[1]+  Done  ibnetdiscover\n[ 12.5] mlx5_core: up\n[root@head ~]# \n",
		"colour": "\x1b]0;head\a\x1b[01;32mme@head\x1b[00m$ cat f\n" + replace("Switch\t", "\x1b[1mSwitch\x1b[0m\t"),
		"grouping": replace("\nvendid=0x8f1", "\nChassis 1 (guid 0xb0000000200)\nHostname: x\n\n# Spine Nodes\nvendid=0x8f1",
			"(b0000000201)", "(b0000000201)\t# ISR9288 Spine 1 Chip 1", "[3]\t", "[3][ext 9]\t", `"[3]`, `"[3][ext 9]`,
			"sysimgguid=0xc0000000100", "sysimgguid=0xc0000000100\t\t# Chassis 1", "\nvendid=0x2c9", "\nNon-Chassis Nodes\n\nvendid=0x2c9"),
		"full information": replace("4xXDR\n", "4xXDR s=1 w=2 v=4 e=32\n", "1xDDR\n", "1xDDR s=2 w=1 v=4 (scp)\n"),
		"GUIDs with colons": replace("caguid=0xa0000000100", "caguid=0000:0a00:0000:0100", "(a0000000101)", "(0000:0a00:0000:0101)",
			"(c0000000101)", "(0x00000C0000000101)"),
		"other spellings": replace("Ca\t", "Hca ", "Rt\t", "Router ", "2xHDR", "2X HDR", "devid=", "devid = "),
		"GUIDs in ids":    replace("caguid=0xa0000000100\n", "", "rtguid=0xc0000000100\n", ""),
	} {
		t.Run(name, func(t *testing.T) {
			topo := mustParse(t, text)
			same(t, "topology", written(t, topo), want)
			same(t, "warnings", topo.Warnings, nil)
		})
	}
}

func TestOtherEncodingsLoadOrNameTheCause(t *testing.T) {
	const cause = "in:2: this line has bytes that are not UTF-8, and those cannot be read; save the file as UTF-8"
	for _, name := range []string{"lab.topo", "lab.yaml"} {
		clean := sample(t, name)
		latin1 := mustParse(t, "\n# J\xfcrgen's rack\n"+clean)
		same(t, name, written(t, latin1), written(t, mustParse(t, clean)))
		same(t, "warnings", latin1.Warnings, []string{cause})
	}
	wantError(t, "\nSwitch\xa02\xa0\"s\"", cause) // Latin-1's no-break spaces
	wantError(t, "C\x00a\x00 \x001\x00", "UTF-16 with no byte-order mark")
	same(t, "UTF-16, big-endian", mustParse(t, "\xfe\xff\x00C\x00a\x00 \x001\x00 \x00\"\x00\xe9\x00\"").Nodes[0].Description, "é")
}

func TestDescriptions(t *testing.T) {
	for comment, want := range map[string]string{
		``:                                     "id",
		`# ""`:                                 "",
		`# "node1 mlx5_0 "`:                    "node1 mlx5_0 ",
		`# "“a” b"`:                            "“a” b",
		"# \"caf\xe9\"":                        "caf?",
		"# \"bell\a\"":                         "bell ",
		`# ISR9024 Voltaire port 0 lid 6`:      "ISR9024 Voltaire",
		`# "x` + strings.Repeat("é", 40) + `"`: "x" + strings.Repeat("é", 31),
	} {
		same(t, comment, mustParse(t, `Switch 2 "id" `+comment).Nodes[0].Description, want)
	}
	same(t, "curly quotes", mustParse(t, "Switch 2 “id” # “leaf”").Nodes[0].Description, "leaf")
}

func TestRepeatedDescriptionsAreSeparateHosts(t *testing.T) {
	topo := mustParse(t, `Ca 1 "a" # "localhost HCA-1"`+"\n"+`Ca 1 "b" # "localhost HCA-1"`+"\n"+`Ca 1 "c" # ""`)
	same(t, "hosts", topo.Hosts(), []Host{
		{"localhost", []int32{0}}, {"0x0000000000100002", []int32{1}}, {"0x0000000000100004", []int32{2}},
	})
}

func TestAWordThatMachinesShareGroupsNoAdapters(t *testing.T) {
	var text string
	for i, description := range []string{"localhost HCA-1", "localhost HCA-2", "gpu HCA-1", "localhost HCA-1 ", "gpu HCA-2", "localhost HCA-3"} {
		text += fmt.Sprintf("caguid=%#x\nCa 1 \"%d\" # %q\n", 0x10*(i+1), i, description)
	}
	same(t, "hosts", mustParse(t, text).Hosts(), []Host{
		{"localhost", []int32{0}}, {"0x0000000000000020", []int32{1}}, {"gpu", []int32{2, 4}},
		{"0x0000000000000040", []int32{3}}, {"0x0000000000000060", []int32{5}},
	})
}

func TestTheIDTellsAChassisGUIDFromASwitchsOwn(t *testing.T) {
	topo := mustParse(t, `sysimgguid=0xc0
switchguid=0xc0(c1)
Switch 2 "S-00000000000000c1"
[1](1) "S-00000000000000c2"[1]

vendid=0x2c9
switchguid=0xc0(c2)
Switch 2 "S-00000000000000c2"

sysimgguid=0xd0
switchguid=0xd0(d1)
Switch 2 "S-00000000000000d0"
`)
	var got [][3]wire.GUID
	for _, n := range topo.Nodes {
		got = append(got, [3]wire.GUID{n.SystemGUID, n.GUID, n.Addresses[0].GUID})
	}
	same(t, "system, node and port GUIDs", got, [][3]wire.GUID{{0xc0, 0xc1, 0xc1}, {0xc0, 0xc2, 0xc2}, {0xd0, 0xd0, 0xd1}})
	same(t, "cables", len(topo.Cables), 1)
	same(t, "the saved topology", mustParse(t, written(t, topo)).Nodes, topo.Nodes)
}

func TestIbsimDialect(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"rack": "Switch 4 \"sw\"\n[1] \"host\"\n@[4] \"up\"\n\nHca 2 \"host\"\n",
		"top": `width=1
hcaguids=0x500000
module="r1"
include "rack"
module="r2"
hcaguids+0x100
include rack
module=""
width=2
speed=7
Switch 4 "core"
[1] "r1@up"
[2] "r2@up" w=31 e=6
do Link "core"[3] "r1#host"[2]
do Unlink "core"[1]
do Unlink "core"[3]
do Link "core"[3] "r2#host"[2]
do Baselid "r2#host"[2] 8 2
do Guid "core" 0x77
do Error "core" 10
`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	topo, err := Load(filepath.Join(dir, "top"))
	if err != nil {
		t.Fatal(err)
	}
	same(t, "cables", cables(topo), []string{
		"core:1 - r1#sw:4 4xQDR pulled", "core:2 - r2#sw:4 12xHDR", "core:3 - r2#host:2 4xSDR",
		"r1#host:1 - r1#sw:1 1xSDR", "r2#host:1 - r2#sw:1 1xSDR",
	})
	var guids []wire.GUID
	for _, n := range topo.Nodes {
		guids = append(guids, n.GUID)
	}
	same(t, "GUIDs", guids, []wire.GUID{0x200000, 0x500000, 0x200001, 0x500100, 0x77})
	same(t, "address", topo.Nodes[3].Addresses[1], Address{0x500102, 8, 2})
	same(t, "warnings", topo.Warnings,
		[]string{dir + `/top:20: the console command "error" does not describe the topology and is left out`})
}

func TestPortReport(t *testing.T) {
	topo := mustParse(t, `SW     3  4 0x0000000000000200 4x SDR                                    'leaf'
SW     3  1 0x0000000000000200 4x HDR - CA     5  2 0x0000000000000102 ( 'leaf' - 'node1 HCA-1' )
CA     5  2 0x0000000000000102 4x HDR - SW     3  1 0x0000000000000200 ( 'node1 HCA-1' - 'leaf' )`)
	same(t, "cables", cables(topo), []string{"leaf:1 - node1 HCA-1:2 4xHDR"})
	same(t, "switch ports", topo.Nodes[0].Ports, 4)
	same(t, "address", *topo.Nodes[1].Address(2), Address{0x102, 5, 0})
}

func TestWarnings(t *testing.T) {
	const leaf = "Switch 4 \"s\" # \"s\" base port 0 lid 4 lmc 0\n"
	for text, want := range map[string]string{
		leaf + `[1] "gone"[1]`: `in:2: port 1 of "s" is cabled to "gone", which has no record; the cable is left out`,
		leaf + "[1] \"h\" # 4xEDR\nCa 1 \"h\"\n[1] \"s\"[1] # 1xHDR": `in:4: port 1 of "h" is 1xHDR, but the cable's other end is 4xEDR; it runs at 1xEDR`,
		leaf + "Ca 1 \"h\"\n[1] \"s\" # lid 4 lmc 0":                 `in:2: LID 4 of "h" also belongs to "s" at in:1; it gets another`,
		leaf + "Ca 1 \"h\"\n[1] \"s\" # lid 9 lmc 1":                 `in:2: LID 9 of "h" is not a multiple of 2, as LMC 1 requires; it gets another`,
		leaf + "Ca 1 \"h\"\n[1] \"s\" # \"s\" lid 4 4x???":           `in:3: the rate of port 1 of "h" was unknown to the tool that wrote the file; 4xSDR fills in for it`,
	} {
		same(t, text, mustParse(t, text).Warnings, []string{want})
	}
	var many strings.Builder
	for i := range 30 {
		fmt.Fprintf(&many, "Ca 1 \"h%d\"\n[1] \"gone\"\n", i)
	}
	same(t, "the last of many", mustParse(t, many.String()).Warnings[maxWarnings:], []string{"in: 10 more warnings"})
}

func wantError(t *testing.T, text, want string) {
	t.Helper()
	if _, err := Parse("in", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.200q: got error %v, want %s", text, err, want)
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	const pair = "Switch 4 \"s\"\n[1] \"h\"[1]\nCa 1 \"h\"\n"
	for text, want := range map[string]string{
		"":                                   "in: the file is empty",
		"hello":                              "in: no Switch, Ca, Hca or Rt record",
		"\x1f\x8b\x08":                       "in: the file is compressed",
		"abc\x00\x01d":                       "in: line 1 has a NUL byte",
		"  1  1[  ] ==( 4X 25 Gbps)==> 2":    "in:1: a port's line is as in",
		`Ca : 0x1 ports 1 devid 0x0 "h"`:     "without their cables",
		`Switch 36 leaf`:                     "in:1: a record starts with its type",
		`Swich 8 "s"`:                        `in:1: "Swich" is no type of node`,
		`Switch "leaf"`:                      "in:1: a record starts with its type",
		`Switch 255 "s"`:                     `in:1: the number of ports is "255", not a number from 1 to 254`,
		`[1] "s"[1]`:                         "in:1: a port line must follow",
		pair + `Ca 1 "h"`:                    `in:4: "h" already has a record at in:3`,
		pair + `[2] "s"[2]`:                  `in:4: there is no port 2 of "h", which has 1`,
		pair + `[1] "s"[9]`:                  `in:4: port 1 of "h" is cabled to port 9 of "s" here, but to port 1 of "s" at in:2`,
		pair + `[1](12) "s`:                  "in:4: a port line names its peer",
		pair + `[1](xyz) "s"`:                `in:4: "xyz" is not a GUID`,
		pair + `[1] "s"[1] # lid 1 lmc 0 "d`: "in:4: the peer's description has no closing quote",
		pair + `[1] "s" # lid 50000 lmc 0`:   `in:4: the LID is "50000", not a number from 0 to 49151`,
		pair + `[1] "s" # lid 1 lmc 8`:       `in:4: the LMC is "8"`,
		pair + `[1] "s" # "s" lid 1 4xGDR`:   `in:4: "4xGDR" is not a rate`,
		pair + `[1] "s" w=0`:                 "in:4: the width mask",
		pair + "caguid=0x100000\nCa 1 \"g\"": `in:5: "g" has the node GUID 0x0000000000100000, and so has "h" at in:3`,
		pair + "vendid=0x1\n[1] \"s\"":       "in:5: a port line must follow",
		pair + `include "other"`:             `in:4: cannot include "other"`,
		pair + `do Link "s"[2] "x"[1]`:       `in:4: the command names "x"`,
		pair + "# softib: partition 1\n# softib: full 0x9":          "in:5: no port has the GUID 0x0000000000000009",
		"Switch 1 \"s\"\n[1] \"s\"[1]":                              `in:2: port 1 of "s" is cabled to itself`,
		"Switch 1 \"s\"\n[1] \"h\"[1](5)\nCa 1 \"h\"\n[1](6) \"s\"": `in:2: port 1 of "h" has the GUID 0x0000000000000005 here, but 0x0000000000000006`,
	} {
		wantError(t, text, want)
	}
}
