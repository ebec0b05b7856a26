package why

import (
	"runtime/debug"
	"strings"
)

// BugReport is for a function that has recovered from a panic. It has the stack, on one line.
func BugReport() string {
	return "please report this: " + strings.Join(strings.Fields(string(debug.Stack())), " ")
}
