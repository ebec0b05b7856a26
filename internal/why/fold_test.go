package why

import (
	"slices"
	"testing"
)

func TestFoldKeepsTheLatestOfThoseAlike(t *testing.T) {
	got := Fold([]Entry{
		{PID: 1, Count: 2, Text: "inline is 1024 at 0x7f on softib0"},
		{PID: 1, Count: 1, Text: "no such port"},
		{PID: 2, Count: 1, Text: "inline is 600 at 0x1 on softib0"},
		{PID: 1, Count: 1, Text: "inline is 768 at 0x2 on softib1"},
		{PID: 1, Count: 1, Text: "inline is 513 at 0xab on softib0"},
	})
	want := []string{"no such port", "inline is 600 at 0x1 on softib0", "inline is 768 at 0x2 on softib1",
		"inline is 513 at 0xab on softib0 (and 2 more with other numbers)"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
