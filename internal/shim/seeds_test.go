package shim

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"golang.org/x/sys/unix"
)

// seeds holds the first inputs of each libFuzzer target. The comment that heads a target says what its input is.
var seeds = map[string][][]byte{
	"paths": {
		[]byte("/sys/class/infiniband/softib0/ports/1/state"),
		[]byte("//dev/./infiniband/../infiniband/uverbs0/"),
		[]byte("../../dev/char/231:192/."),
		[]byte("net/ib0/device/../51b0:00:01.0"),
		[]byte("/sys/bus/pci/devices/51b0:" + strings.Repeat("long/", 90)),
	},
	"interfaces": {[]byte(oneInterface(0) + " ib1,770001,127.77.0.2,fe80::2,9000,02:00:7f:4d:00:02"), []byte(manyInterfaces())},
	"hosts":      {[]byte("127.77.0.1 node1 node1-ib0\n127.77.0.2 node2\n"), []byte("127.77.0.3 " + strings.Repeat("long ", 77))},
	"maps": {
		pack(uint64(0), uint64(math.MaxUint64), []byte(mapsText)),
		pack(uint64(0x7f0000001000), uint64(0x7f0000005000), []byte(mapsText)),
	},
	"netlink": {
		routeExchange(unix.RTM_GETLINK, unix.NLM_F_DUMP, unix.NLMSG_DONE, unix.IfInfomsg{}),
		routeExchange(unix.RTM_GETADDR, unix.NLM_F_DUMP, unix.NLMSG_DONE, unix.IfAddrmsg{}),
		routeExchange(unix.RTM_GETLINK, unix.NLM_F_ACK, unix.NLMSG_ERROR, unix.IfInfomsg{}, unix.RtAttr{Len: 8, Type: unix.IFLA_IFNAME}, []byte("ib0\x00")),
		routeExchange(unix.RTM_GETROUTE, 0, unix.RTM_NEWROUTE, unix.RtMsg{}, unix.RtAttr{Len: 8, Type: unix.RTA_OIF}, uint32(firstIndex)),
	},
	"replies": {
		// A result, an errno and an outcome; the counts of stores and of files with stale tokens; two stores; the rest, and their bytes.
		pack(int64(0), [2]uint32{}, [2]uint32{2, 1}, [4]uint64{0, 16, 64, 8}, make([]byte, 400)),
	},
	"posts": {
		post(0, 0), post(ringBytes-16, 0), post(0, ringBytes-8),
		pack(published(0, 0), []uint32{cmdReqNotifyCQ, 4, 1, 0}),
	},
	"mailbox": {pack([3]uint32{1, 8, 320}, [3]uint64{63, 1, 16}, uint16(64), make([]byte, 320))},
}

func pack(values ...any) (bytes []byte) {
	for _, value := range values {
		var err error
		if bytes, err = binary.Append(bytes, binary.NativeEndian, value); err != nil {
			panic(err)
		}
	}
	return bytes
}

const firstIndex = 770000

func oneInterface(n int) string {
	return fmt.Sprintf("ib%d,%d,127.77.0.%d,fe80::%[3]d,4092,00%s", n, firstIndex+n, n+1, strings.Repeat(":ab", 19))
}

// manyInterfaces has as many as the shim keeps, which makes its longest replies.
func manyInterfaces() string {
	var words []string
	for n := range 32 {
		words = append(words, oneInterface(n))
	}
	return strings.Join(words, " ")
}

const mapsText = `55d000000000-55d000021000 rw-p 00000000 00:00 0                          [heap]
7f0000000000-7f0000002000 ---p 00000000 00:00 0
7f0000002000-7f0000004000 rw-p 00000000 00:00 0
7f0000004000-7f0000008000 rw-s 00010000 00:01 2051                       /memfd:softib-moved (deleted)
7f0000008000-7f0000009000 r-xp 00026000 fe:00 1316                       /usr/lib/a name with spaces that goes on for longer than the shim keeps of a line.so
`

func routeExchange(kind, flags, answer uint16, parts ...any) []byte {
	const bufferSize, sequence = 16384, 7
	body := pack(parts...)
	request := pack(unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | flags, Seq: sequence}, body)
	return pack(uint16(len(request)), uint16(bufferSize), request, unix.NlMsghdr{Len: unix.SizeofNlMsghdr + 4, Type: answer, Seq: sequence}, int32(0))
}

const (
	cmdReqNotifyCQ, cmdPostSend = 23, 28 // in rdma/ib_user_verbs.h
	ringBytes                   = 1 << 17
	pd, key, start              = 1, 0x100, 0x10000
)

// published is a queue pair with room that takes every opcode, a region, and the ring's tail and unread bytes.
func published(tail, unread uint32) []byte {
	return pack([3]uint32{8, pd, 4096}, uint16(math.MaxUint16), [2]uint8{4, 0}, [4]uint64{pd<<32 | key, start, 4096, 1}, tail, unread)
}

// post is a WRITE of one SGE.
func post(tail, unread uint32) []byte {
	const requestBytes = 56
	body := pack(uint64(0), [4]uint32{1, 1, 1, requestBytes}, uint64(9), uint32(1), make([]byte, requestBytes-12), uint64(start), [2]uint32{64, key})
	return pack(published(tail, unread), uint32(cmdPostSend), [2]uint16{uint16(2 + len(body)/4), 1}, body)
}
