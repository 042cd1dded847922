package clientcli

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

func noWaitFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("no-wait", false, "answer as soon as the mesh has stored it")
}

// follow prints a stored transaction at its end. Whatever stops the wait, the exit code says that it goes on.
func (r *run) follow(
	tx *client.Transaction, noWait bool, wait func(changed func(*client.Transaction)) (*client.Transaction, error),
) (err error) {
	if !noWait || client.Ended(tx) {
		changed, stop := r.progress()
		var last *client.Transaction
		last, err = wait(changed)
		stop()
		tx = cmp.Or(last, tx)
	}
	r.show(tx, describeTransaction(tx))
	if err != nil && !is[*client.FailedError](err) {
		return exit(unfinished, "stopped waiting: %v\nThe transaction goes on. To follow it: txmesh watch %s",
			r.why(err), tx.Id)
	}
	return err
}

// why puts a signal or the time-out in place of the error that it caused.
func (r *run) why(err error) error { return cmp.Or(context.Cause(r.ctx), err) }

// progress keeps one live line on a terminal, and elsewhere writes a line for each change.
func (r *run) progress() (changed func(*client.Transaction), stop func()) {
	var line atomic.Value
	var drawer sync.WaitGroup
	done, started := make(chan struct{}), time.Now()
	draw := func(frame int) {
		if text, ok := line.Load().(string); ok {
			r.live(fmt.Sprintf("%c %s  %s", `|/-\`[frame%4], time.Since(started).Truncate(time.Second), text))
		}
	}
	if r.width > 0 {
		drawer.Go(func() {
			for frame, ticks := 0, time.Tick(125*time.Millisecond); ; frame++ {
				select {
				case <-ticks:
					draw(frame)
				case <-done:
					return
				}
			}
		})
	}
	return func(tx *client.Transaction) {
		switch text := describeProgress(tx); {
		case line.Swap(text) == text || client.Ended(tx):
		case r.width > 0:
			draw(0)
		default:
			r.note("%s", text)
		}
	}, func() { close(done); drawer.Wait() }
}

func (r *run) watch(tx *client.Transaction, noWait bool) (last *client.Transaction, err error) {
	err = r.follow(tx, noWait, func(changed func(*client.Transaction)) (*client.Transaction, error) {
		last, err = r.mesh.Watch(r.ctx, tx.Id, changed)
		return last, err
	})
	return last, err
}

// found gives a command a transaction, by its id or its key. It is nil if neither is given.
func found(command *cobra.Command, do func(*run, *client.Transaction) error) *cobra.Command {
	key := command.Flags().String("idempotency-key", "", "find it by its `KEY`, in place of an id")
	command.Args = takes(0, 1)
	command.ValidArgsFunction = cobra.NoFileCompletions
	return connected(command, func(r *run) (err error) {
		var tx *client.Transaction
		switch {
		case len(r.args) == 1 && *key == "":
			tx, err = r.mesh.Get(r.ctx, r.args[0])
		case len(r.args) == 0 && *key != "":
			tx, err = r.mesh.Lookup(r.ctx, *key)
		case len(r.args) == 1 || command.Name() != "watch":
			err = fmt.Errorf("usage: txmesh %s", command.Use)
		}
		if err != nil {
			return err
		}
		return do(r, tx)
	})
}

const someID = "8f14e45fceea167a5a36dedd4bea2543"

func statusCommand() *cobra.Command {
	return found(&cobra.Command{
		Use:     "status ID|--idempotency-key KEY",
		Short:   "Show a transaction and its history",
		Example: "  txmesh status " + someID + "\n  txmesh status --idempotency-key invoice-1 --json",
	}, func(r *run, tx *client.Transaction) error {
		r.show(tx, describeTransaction(tx), describeHistory(tx))
		return nil
	})
}

func watchCommand() *cobra.Command {
	return found(&cobra.Command{
		Use:     "watch [ID|--idempotency-key KEY]",
		Short:   "Follow a transaction to its end, or all from now on",
		Example: "  txmesh watch " + someID + "\n  txmesh watch --json",
	}, func(r *run, tx *client.Transaction) (err error) {
		if tx != nil {
			_, err = r.watch(tx, false)
			return err
		}
		err = r.mesh.WatchAll(r.ctx, func(tx *client.Transaction) {
			r.show(tx, [][]string{{when(tx.UpdatedAt), tx.Id, tx.Chain, describeProgress(tx)}})
		})
		if r.ctx.Err() != nil {
			return nil
		}
		return err
	})
}

func cancelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "cancel ID|--idempotency-key KEY",
		Short:   "Cancel a transaction, if it is not too late",
		Example: "  txmesh cancel " + someID,
		Long:    "Cancel a transaction. One that is signed may be mined first; the exit code is then 4.",
	}
	noWait := noWaitFlag(command)
	return found(command, func(r *run, tx *client.Transaction) error {
		tx, err := r.mesh.Cancel(r.ctx, tx.Id)
		if err != nil {
			return err
		}
		tx, err = r.watch(tx, *noWait)
		switch {
		case !client.Ended(tx):
			return err
		case tx.State != lifecycle.Cancelled && tx.State != lifecycle.Expired:
			return exit(failed, "too late to cancel: transaction %s has %s", tx.Id, lifecycle.Name(tx.State))
		}
		return nil
	})
}

func speedUpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "speed-up ID|--idempotency-key KEY",
		Short:   "Pay more for a transaction, to have it mined sooner",
		Example: "  txmesh speed-up " + someID,
	}
	noWait := noWaitFlag(command)
	return found(command, func(r *run, tx *client.Transaction) error {
		tx, err := r.mesh.SpeedUp(r.ctx, tx.Id)
		if err != nil {
			return err
		}
		if futile := tx.Hold.GetSpeedUpFutile(); futile != "" {
			r.note("The speed-up cannot help now: %s.", futile)
		} else if client.Ended(tx) {
			r.note("Nothing was sped up: it has ended.")
		}
		_, err = r.watch(tx, *noWait)
		return err
	})
}
