package testtool

import "syscall"

// diesWithParent leaves no server behind a test that panics or times out.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
