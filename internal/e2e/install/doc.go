// Package install tries each way to install softib, and the commands in the README.
package install
