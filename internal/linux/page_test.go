package linux

import (
	"encoding/binary"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/abi/abitest"
)

func TestPageMatchesC(t *testing.T) {
	header, err := filepath.Abs("../shim/c/page.h")
	if err != nil {
		t.Fatal(err)
	}
	abitest.Structs(t, []string{header}, map[string]any{
		"softib_page": page{}, "softib_ring": ring{}, "softib_slot": slot{}, "softib_uars": uarArea{},
		"softib_posts": postArea{}, "softib_post_queue": postQueue{}, "softib_post_region": postRegion{},
	})
	abitest.Constants(t, []string{header}, map[string]uint64{
		"SOFTIB_ARM_VALID": armValid, "SOFTIB_ARM_SOLICITED": armSolicited, "SOFTIB_ARM_ANY": armAny,
		"SOFTIB_UAR_WORDS": uarWords, "SOFTIB_UAR_WINDOW": uarWindow,
	})
}

type unobserved struct{}

func (unobserved) TokensWentStale() {}
func (unobserved) Refused(error)    {}

func describe(t *testing.T, b *Base) *Description {
	d, programEnd, err := Describe(b, unobserved{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close(); unix.Close(programEnd) })
	return d
}

func TestDoorbellReportsEachBellOnce(t *testing.T) {
	var b Base
	var got []uint32
	bell := NewDoorbell(&b, func(n uint32) { got = append(got, n) })
	d := describe(t, &b)
	want := []uint32{0, 63, 64, 4096, 4097, maxBells - 1}
	for _, n := range want {
		bell.Allow(n, true)
		d.page.rung[n/64].Or(1 << (n % 64))
		d.page.summary.Or(1 << (n / 64 % 64))
	}
	if d.Rest() || !d.Poll() || d.Poll() || !d.Rest() || d.page.watched.Load() != 0 {
		t.Error("the doorbell should rest only once it has been polled")
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got bells %v, want %v", got, want)
	}
}

func TestScribbledPageHurtsNoOneElse(t *testing.T) {
	var b Base
	in := NewInbox(&b)
	NewOutbox(&b, 8, 16, func(data []byte) error {
		if len(data) < 8 || len(data) > 16 {
			t.Errorf("received %d bytes", len(data))
		}
		return nil
	})
	d := describe(t, &b)
	random := rand.NewChaCha8([32]byte{})
	for i := range uint64(100) {
		in.Push(binary.LittleEndian.AppendUint64(nil, i))
		random.Read(abi.Bytes(d.page))
		d.Poll()
		if i%3 == 0 {
			in.Take(8)
		}
		if b.tokens < 0 || b.tokens > ringSlots+1 || in.Len() > int(i)+1 {
			t.Fatalf("%d tokens for %d messages", b.tokens, in.Len())
		}
	}
}
