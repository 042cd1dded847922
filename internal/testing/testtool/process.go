package testtool

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a program that can be killed, paused and started again. Its output goes to one log file.
type Process struct {
	Path      string
	Args, Env []string
	Log       string
	// Dir is where it runs, by default the folder of Log.
	Dir string
	// Unprivileged has root start it as nobody.
	Unprivileged bool

	mu      sync.Mutex
	command *exec.Cmd
	exited  chan struct{}
}

// Start finds a program and runs it in dir, with its output in dir/NAME.log.
func Start(dir, name, program string, env []string, args ...string) (*Process, error) {
	path, err := Find(program)
	if err != nil {
		return nil, err
	}
	p := &Process{Path: path, Args: args, Env: env, Log: filepath.Join(dir, name+".log")}
	return p, p.Start()
}

// Command returns the program, to be run by other means.
func (p *Process) Command() *exec.Cmd {
	command := exec.Command(p.Path, p.Args...) //nolint:noctx // Its caller ends it.
	command.Env = append(slices.DeleteFunc(os.Environ(), namesOwnServers), p.Env...)
	command.Dir = cmp.Or(p.Dir, filepath.Dir(p.Log))
	return command
}

// Start runs the program, which must not be running.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.Log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := p.Command()
	command.Stdout = log
	command.Stderr = log
	command.SysProcAttr = diesWithParent()
	if p.Unprivileged && os.Geteuid() == 0 {
		command.SysProcAttr = cmp.Or(command.SysProcAttr, new(syscall.SysProcAttr))
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = command.Wait()
		close(exited)
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.command, p.exited = command, exited
	return nil
}

func (p *Process) current() (*exec.Cmd, chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.command, p.exited
}

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(signal syscall.Signal) {
	command, _ := p.current()
	_ = command.Process.Signal(signal)
}

// End sends a signal, and returns how the program ended.
func (p *Process) End(signal syscall.Signal) *os.ProcessState {
	command, exited := p.current()
	p.Signal(signal)
	<-exited
	return command.ProcessState
}

// Kill is kill -9.
func (p *Process) Kill() { p.End(syscall.SIGKILL) }

// Running reports whether the program has not ended.
func (p *Process) Running() bool {
	_, exited := p.current()
	select {
	case <-exited:
		return false
	default:
		return true
	}
}

// PeakMB returns the most memory that the running program has had resident, or 0 where there is no /proc. The
// figure that its exit reports can be its parent's.
func (p *Process) PeakMB() float64 {
	command, _ := p.current()
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6
}

// CPU returns the time that the running program has had, or 0 where there is no /proc.
func (p *Process) CPU() time.Duration {
	command, _ := p.current()
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", command.Process.Pid))
	var user, system int64
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		_, _ = fmt.Sscan(fields[13]+" "+fields[14], &user, &system)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}

// Output returns all that the program has written, over all its starts.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.Log)
	return string(text)
}

// Await waits until ready has no error. It fails at once if the program ends.
func (p *Process) Await(ready func() error) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		err := ready()
		if err != nil && (!p.Running() || time.Now().After(deadline)) {
			output := p.Output()
			return errors.Join(fmt.Errorf("%s did not get ready: %w", filepath.Base(p.Log), err),
				errors.New(output[max(0, len(output)-2000):]))
		} else if err == nil {
			return nil
		}
	}
}

// AwaitOutput waits until the program has written some words.
func (p *Process) AwaitOutput(words string) error {
	return p.Await(func() error {
		if !strings.Contains(p.Output(), words) {
			return fmt.Errorf("it has not written %q", words)
		}
		return nil
	})
}

// AwaitPort waits until the program takes connections.
func (p *Process) AwaitPort(address string) error {
	return p.Await(func() error {
		conn, err := net.Dial("tcp", address) //nolint:noctx // Loopback answers at once.
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
