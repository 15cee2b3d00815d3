//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// cores are the two processors that the benchmark uses.
type cores struct{ Server, Load int }

// pickCores takes the last two allowed, since the first of a larger machine serves most interrupts.
func pickCores() (cores, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return cores{}, err
	}
	if allowed.Count() < 2 {
		return cores{}, errors.New("two cores are needed: one for the server and one for the load")
	}
	var picked cores
	for core, found := 0, 0; found < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			picked, found = cores{Server: picked.Load, Load: core}, found+1
		}
	}
	return picked, nil
}

// child returns a command that cannot outlive this process.
func child(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// again returns a command that runs this program in another role.
func again(role string, job any) *exec.Cmd {
	encoded, _ := json.Marshal(job) // jobs are plain data
	cmd := child("/proc/self/exe")
	cmd.Env = append(os.Environ(), roleVariable+"="+role, jobVariable+"="+string(encoded))
	cmd.Stderr = os.Stderr
	return cmd
}

func withJob[T any](role func(*T) error) error {
	var job T
	if err := json.Unmarshal([]byte(os.Getenv(jobVariable)), &job); err != nil {
		return fmt.Errorf("reading %s: %w", jobVariable, err)
	}
	return role(&job)
}

// startOn starts cmd on the given cores. It has them from its first
// instruction, so a Go program sizes its scheduler to them.
func startOn(cmd *exec.Cmd, cores ...int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var own, wanted unix.CPUSet
	for _, core := range cores {
		wanted.Set(core)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &own), unix.SchedSetaffinity(0, &wanted)); err != nil {
		return fmt.Errorf("pinning to cores %v: %w", cores, err)
	}
	return errors.Join(cmd.Start(), unix.SchedSetaffinity(0, &own))
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have ended already
	_ = cmd.Wait()
}

// runIsolated runs cmd in a new network namespace, so that no packet can leave the machine.
func runIsolated(cmd *exec.Cmd) error {
	cmd.Stdout = os.Stdout
	attributes := cmd.SysProcAttr
	attributes.Cloneflags = syscall.CLONE_NEWNET
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("making a network namespace, which takes root or unprivileged user namespaces: %w", err)
	}
	return cmd.Wait()
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// cpuTime returns the user and system time of the processes, from their clocks:
// the figures in /proc move only in ticks.
func cpuTime(pids ...int) (total time.Duration, err error) {
	const schedulerClock = 2
	for _, pid := range pids {
		var spent unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent); err != nil {
			return 0, fmt.Errorf("reading the CPU time of process %d: %w", pid, err)
		}
		total += time.Duration(spent.Nano())
	}
	return total, nil
}

// peakMemory adds up the most that each process has had resident, in bytes.
func peakMemory(pids ...int) (total uint64, err error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return 0, err
		}
		total += status.VmHWM
	}
	return total, nil
}
