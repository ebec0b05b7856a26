package topology

import "testing"

func TestOnlyASwitchCanBeInTwoPartitionsThatTakeIndex0(t *testing.T) {
	const tenants = "version: 1\nhosts: [a, b]\nswitches: s\npartitions:\n  - {key: 1, indx0: true, full: [a, s]}\n"
	first := mustParse(t, tenants+"  - {key: 2, indx0: true, limited: [b, s]}\n  - {key: 3, indx0: false, full: a}")
	same(t, "flags", []bool{first.Partitions[0].AtIndex0, first.Partitions[1].AtIndex0, first.Partitions[2].AtIndex0}, []bool{true, true, false})
	same(t, "partitions", mustParse(t, written(t, first)).Partitions, first.Partitions)
	wantError(t, tenants+"  - {key: 2, indx0: true, limited: a}", "the partitions 0x0001 and 0x0002 both have indx0")
	wantError(t, tenants+"  - {key: 2, indx0: first}", `indx0 is true or false, not "first"`)
}
