package devledger

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/txmesh/txmesh/internal/core/ledgerpb"
)

const roundEvery = 10 * time.Millisecond

// Server is a ledger that makes its own rounds, and serves on loopback.
type Server struct {
	*Ledger
	// URLs has each region's endpoint.
	URLs []string
	// Close fails if a round could not be written.
	Close func() error
}

// Serve replays a journal into a new ledger, and adds each round to it before serving that. So a kill loses only what
// was pending.
func Serve(l *Ledger, journal string) (*Server, error) {
	file, err := os.OpenFile(journal, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if err := l.replay(file); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", journal, err), file.Close())
	}
	l.record = func(e entry) error {
		if err := json.NewEncoder(file).Encode(e); err != nil {
			return err
		}
		return file.Sync()
	}
	ctx, stop := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		stop()
		return nil, errors.Join(err, file.Close())
	}
	server := grpc.NewServer()
	ledgerpb.RegisterUniversalLedgerServer(server, API{Ledger: l})
	var running sync.WaitGroup
	var failure error
	running.Go(func() { _ = server.Serve(listener) })
	running.Go(func() {
		for ; failure == nil && ctx.Err() == nil; time.Sleep(roundEvery) {
			failure = l.Execute()
		}
		server.Stop()
	})
	s := &Server{Ledger: l, Close: func() error {
		stop()
		running.Wait()
		return errors.Join(failure, file.Close())
	}}
	for _, region := range Regions {
		s.URLs = append(s.URLs, "http://"+listener.Addr().String()+"/"+Endpoint(region))
	}
	return s, nil
}

// replay drops a last line that was cut short. Its round was never served.
func (l *Ledger) replay(file *os.File) error {
	var whole int64
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return file.Truncate(whole)
		}
		var e entry
		if err == nil {
			err = json.Unmarshal(line, &e)
		}
		for i := 0; i < len(e.Transactions) && err == nil; i++ {
			_, err = l.validate(e.Transactions[i], false)
		}
		if err == nil {
			err = l.commit(e)
		}
		if err != nil {
			return fmt.Errorf("round %d: %w", l.round+1, err)
		}
		whole += int64(len(line))
	}
}
