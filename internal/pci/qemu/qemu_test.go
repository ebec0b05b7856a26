package qemu

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func memoryArguments(line string) ([]string, error) {
	return MemoryArguments(strings.Fields("qemu-system-x86_64 " + line))
}

func TestTheSharedMemoryHasTheSizeThatWasAskedFor(t *testing.T) {
	for line, size := range map[string]string{
		"":                                  "128M",
		"-m 512":                            "512M",
		"--m 2G":                            "2G",
		"-m 1.5g":                           "1.5g",
		"-m size=300,slots=2,maxmem=4G":     "300M",
		"-m 1G -m 2G -m slots=1,maxmem=4G":  "2G",
		"-M q35,memory.size=3G":             "3G",
		"-m 1G -machine memory.size=3G":     "1G",
		"-name m -mm 4G -append m -m":       "128M",
		"-object memory-backend-ram,id=rom": "128M",
	} {
		got, err := memoryArguments(line)
		if err != nil || !slices.Equal(got, SharedMemory(size)) {
			t.Errorf("%q gets %q and %v, want memory of %s", line, got, err, size)
		}
	}
}

func TestMemoryThatIsSharedAlreadyIsLeftAlone(t *testing.T) {
	for _, line := range []string{
		"-object memory-backend-memfd,id=m,size=1G -machine q35,memory-backend=m",
		"-M memory_backend=m -object qom-type=memory-backend-shm,id=m",
		"--machine memory-backend=/objects/m -machine q35 --object memory-backend-file,id=m,mem-path=/dev/shm/a,,share=off,share=yes",
		"-object memory-backend-ram,share,id=m -numa node,memdev=m",
		`-object {"qom-type":"memory-backend-file","id":"m","share":true} -numa type=node,memdev=m`,
	} {
		got, err := memoryArguments(line)
		if err != nil || got != nil {
			t.Errorf("%q gets %q and %v, want nothing", line, got, err)
		}
	}
}

func TestPrivateMemoryIsRefusedWithTheMend(t *testing.T) {
	for line, want := range map[string]string{
		"-object memory-backend-ram,id=m -machine memory-backend=m":                                                  `"m" is not shared`,
		"-object memory-backend-memfd,id=m,share=off -M pc,memory-backend=m":                                         "share=on",
		"-object memory-backend-memfd,id=a -object memory-backend-file,id=b -numa node,memdev=a -numa node,memdev=b": `"b" is not shared`,
		`-object {"qom-type":"memory-backend-memfd","id":"m","share":false} -M memory-backend=m`:                     `"m" is not shared`,
		"-object memory-backend-ram,id=more -device pc-dimm,memdev=more":                                             `"more" is not shared`,
		"-m 2G -mem-path /dev/hugepages":                                                                             "mem-path=/dev/hugepages,size=2G,share=on",
		"-object memory-backend-file,id=m,mem-path=/proc/ram,share=on -M memory-backend=m":                           "only files on tmpfs or hugetlbfs",
		"--daemonize": "softib pci",
	} {
		_, err := memoryArguments(line)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gets %v, want an error with %q", line, err, want)
		}
	}
}

func TestASocketsPathStaysTextAndIsSpeltAnewForEachDevice(t *testing.T) {
	const path = `/a,b "c"\d.sock`
	arguments := Devices(path, 2)
	var device struct{ Socket struct{ Path string } }
	err := json.Unmarshal([]byte(arguments[3]), &device)
	if err != nil || len(arguments) != 4 || device.Socket.Path != "/"+path || arguments[1] == arguments[3] {
		t.Errorf("got %q and %v", arguments, err)
	}
}

func TestOldReleasesAreRefused(t *testing.T) {
	for v, isEnough := range map[Version]bool{{7, 2}: false, {10, 0}: false, {10, 1}: true, {10, 10}: true, {11, 0}: true} {
		if err := v.Check(); isEnough != (err == nil) {
			t.Errorf("%v gets %v", v, err)
		}
	}
}

func TestQEMUIsFoundBehindAWrapperAndNotAmongArguments(t *testing.T) {
	for line, want := range map[string]string{
		"kvm -m 1G": "kvm", "nice /opt/qemu-system-x86_64 -accel kvm": "/opt/qemu-system-x86_64", "./vm.sh -accel kvm -name qemu": "",
	} {
		if got := findQEMU(strings.Fields(line)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
