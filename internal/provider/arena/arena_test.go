package arena

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheProgramCannotShrinkTheArena(t *testing.T) {
	a, err := New()
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	if err := unix.Ftruncate(a.FD(), 0); err != unix.EPERM {
		t.Errorf("truncating gave %v", err)
	}
}

func TestFreedPagesComeBackZeroedAndFewStayInMemory(t *testing.T) {
	a, err := New()
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	const filling = 0xa5
	var live []block
	free := func(i int) {
		if bytes.Count(live[i].bytes, []byte{filling}) != len(live[i].bytes) {
			t.Fatalf("the block at %#x has changed while it was in use", live[i].offset)
		}
		a.Free(live[i].offset, live[i].bytes)
		live = slices.Delete(live, i, i+1)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		pages := 1 + random.IntN(2)
		if random.IntN(200) == 0 {
			pages = 9
		}
		offset, b, err := a.Alloc(pages * pageSize)
		if err != nil || bytes.Count(b, []byte{0}) != pages*pageSize {
			t.Fatalf("the block at %#x is not all zeros (%v)", offset, err)
		}
		copy(b, bytes.Repeat([]byte{filling}, len(b)))
		live = append(live, block{offset, b})
		for len(live) > 0 && random.IntN(3) == 0 {
			free(random.IntN(len(live)))
		}
	}
	for len(live) > 0 {
		free(random.IntN(len(live)))
	}
	var st unix.Stat_t
	if err := unix.Fstat(a.FD(), &st); err != nil || st.Blocks*512 > maxKept {
		t.Errorf("an empty arena has %d bytes in memory (%v)", st.Blocks*512, err)
	}
}
