package replay

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/softib/softib/internal/fault"
)

// sample is what testdata/version1.yaml says. Neither may change: users keep such files.
var sample = File{
	Version: 1, Command: []string{"./app", "two words"}, Ending: "exit status 1", Node: "node2", Seed: 18446744073709551615,
	Fabric: Fabric{Topology: "star:8", Adapter: "mlx5", LinkLayer: "ib", SM: "builtin", Namespaces: true, Strict: true, Memlock: true, ZeroCopy: true},
	Given:  []string{"drop,rate=0.3"},
	Record: fault.Record{
		Rules: []*fault.RuleRecord{
			{Rule: "drop,rate=0.3", Acted: []*fault.Acted{{On: "node2/app#2/qp1 packets", From: 2, To: 46}}},
			{Rule: "fail,verb=reg_mr,nth=3", Acted: []*fault.Acted{{On: "node2/app reg_mr", At: []uint64{3}}}},
			{Rule: "crash,node=node3,after=1s", Moments: []fault.Moment{{Steps: map[string]uint64{"node2/app": 90}, Idle: 1500 * time.Microsecond, Failures: 1}}},
		},
		Failures: []fault.Failure{
			{On: "node2/app reg_mr", Number: 3, Result: "ENOMEM"},
			{On: "node2/app#2/qp1 sends", Number: 45, Result: "status 12 (IBV_WC_RETRY_EXC_ERR) for a SEND",
				Loss: &fault.Loss{Rule: "drop,rate=0.3", Acknowledged: 44, Arrived: 45, Received: new(2), Answered: 1}},
		},
	},
}

func sampleText(t testing.TB) string {
	text, err := os.ReadFile("testdata/version1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestVersion1IsReadAsPeopleSaveIt(t *testing.T) {
	text := sampleText(t)
	for name, saved := range map[string]string{"clean": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "BOM": "\ufeff" + text} {
		got, err := Parse([]byte(saved))
		if err != nil || !cmp.Equal(*got, sample) {
			t.Errorf("%s: %v: %s", name, err, cmp.Diff(got, &sample))
		}
	}
}

func TestAnyTextComesBackAsItWasWritten(t *testing.T) {
	f := sample
	f.Command = []string{"sh", "-c", "a, [b]: {c} # d\n\t'e' \"f\" \\", "", "null", "1e3", "-", "é\x01", " x ", "*a", "~", "a:", "?"}
	var text bytes.Buffer
	if err := f.Write(&text); err != nil {
		t.Fatal(err)
	}
	if got, err := Parse(text.Bytes()); err != nil || !cmp.Equal(*got, f) {
		t.Errorf("%v: %s\n%s", err, cmp.Diff(got, &f), &text)
	}
}

func TestBadFilesAreExplained(t *testing.T) {
	text := sampleText(t)
	for bad, want := range map[string]string{
		"":                         "not a replay file",
		"version: 1\nhosts: [a]\n": "not a replay file",
		"some text\n":              "not a replay file: those have a version and a seed",
		"\x00\x01[":                "not a replay file",
		strings.Replace(text, "version: 1", "version: 2", 1):          "version 1, not 2",
		strings.Replace(text, "failures:\n", "failure:\n", 1):         "field failure not found",
		strings.Replace(text, "- drop,rate", "- drip,rate", 1):        `did you mean "drop"`,
		"version: 1\nseed: 1\nrules: [null]\n":                        "empty entry",
		"version: 1\nseed: 1\nrules: " + strings.Repeat("[", 200_000): "exceeded max depth",
		"version: 1\nseed: 1\n" + strings.Repeat("a: 1\n", 300):       "more than 256 keys",
		"version: 1\nseed: 1\nrules:\n- &r {acted: [&a {at: [" + strings.Repeat("1,", 999) + "]}" + strings.Repeat(", *a", 999) + "]}" + strings.Repeat("\n- *r", 999): "excessive aliasing",
	} {
		path := filepath.Join(t.TempDir(), "run.yaml")
		os.WriteFile(path, []byte(bad), 0o600)
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sampleText(f)))
	f.Fuzz(func(t *testing.T, text []byte) {
		if file, err := Parse(text); err == nil && file.Version != Version {
			t.Errorf("it read version %d", file.Version)
		}
	})
}
