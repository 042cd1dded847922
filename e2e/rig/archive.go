package rig

import (
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Depart waits until NATS has nothing left of some transactions.
func (m *Mesh) Depart(ids ...string) {
	m.t.Helper()
	conn, err := nats.Connect(m.NATSURL)
	Must(m.t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	Must(m.t, err)
	records, err := js.Stream(m.t.Context(), "TXMESH_RECORDS")
	Must(m.t, err)
	for _, id := range ids {
		Eventually(m.t, id+" has left NATS", func() bool {
			_, err := records.GetLastMsgForSubject(m.t.Context(), "txmesh.record.tx."+id)
			return errors.Is(err, jetstream.ErrMsgNotFound)
		})
	}
}
