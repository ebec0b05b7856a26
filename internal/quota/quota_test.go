package quota

import (
	"errors"
	"math"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestTheLeastLimitOfTheControlGroupsCounts(t *testing.T) {
	const none = math.MaxUint64
	for name, c := range map[string]struct {
		groups string
		limits map[string]string
		want   uint64
	}{
		"its own":          {"0::/a/b\n", map[string]string{"a/b/": "1000\n", "a/": "2000\n"}, 1000},
		"a parent's":       {"0::/a/b\n", map[string]string{"a/b/": "max\n", "a/": "2000\n", "c/": "1\n"}, 2000},
		"a container's":    {"0::/\n", map[string]string{"": "3000\n"}, 3000},
		"beside version 1": {"4:memory:/c\n0::/a\n", map[string]string{"a/": "2000\n", "c/": "1\n"}, 2000},
		"outside its view": {"0::/../../x\n", map[string]string{"": "3000\n"}, 3000},
		"unlimited":        {"0::/a\n", map[string]string{"a/": "max\n"}, none},
		"no groups":        {"", nil, none},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for group, limit := range c.limits {
			root["sys/fs/cgroup/"+group+"memory.max"] = &fstest.MapFile{Data: []byte(limit)}
		}
		if got := cgroupLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestProgramsGetAllButTheReserveOfDescriptors(t *testing.T) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	d, want := DescriptorsOfProcess(), int(min(limit.Cur, 65536))-128
	if d.Admit(want-1) != nil || !errors.Is(d.Admit(want), unix.ENFILE) {
		t.Errorf("the fabric has %d descriptors, want %d", d, want)
	}
	if d.AdmitShare(want/2) != nil || !errors.Is(d.AdmitShare(want/2+1), unix.EMFILE) {
		t.Errorf("a program's share is not %d", want/2)
	}
}
