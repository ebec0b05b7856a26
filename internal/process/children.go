package process

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Children lists up to limit of a process's children, oldest first, without their marks. It does not wait, so
// code within the loop may call it. It lists none on a kernel without CONFIG_PROC_CHILDREN: see proc_tid_children(5).
func Children(pid, limit int) (children []Process) {
	tasks := fmt.Sprintf("/proc/%d/task/", pid)
	threads, _ := os.ReadDir(tasks) // the process may have ended
	for _, thread := range threads[:min(len(threads), limit)] {
		ids, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(ids)) {
			if len(children) == limit {
				break
			}
			id, _ := strconv.Atoi(field)
			if child, ok := Lookup(id); ok {
				children = append(children, child)
			}
		}
	}
	slices.SortFunc(children, OldestFirst)
	return children
}
