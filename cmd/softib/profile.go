//go:build profile

package main

import (
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// For scripts/pgo: a first SIGUSR1 starts a CPU profile in $PROFILE_DIR, and a second ends it.
func init() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		<-signals
		name := fmt.Sprintf("%s/%d", os.Getenv("PROFILE_DIR"), os.Getpid())
		file, err := os.Create(name)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			log.Fatal(err)
		}
		<-signals
		pprof.StopCPUProfile()
		if err := os.Rename(name, name+".pprof"); err != nil {
			log.Fatal(err)
		}
	}()
}
