package mesh

import (
	"maps"
	"slices"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/api/webhook"
)

// Events is the stream of events.
func (m *Mesh) Events() events.Stream {
	return events.Stream{Store: m.Store, JS: m.js, Deposits: m.Intake.Deposits}
}

// Webhooks returns the receivers, in the order of their names.
func (m *Mesh) Webhooks() (receivers []*webhook.Receiver) {
	for _, name := range slices.Sorted(maps.Keys(m.Config.Webhooks)) {
		receivers = append(receivers, &webhook.Receiver{
			Webhook: m.Config.Webhooks[name],
			Flow:    m.Flow,
			Events:  m.Events(),
			Queues:  m.Queues,
		})
	}
	return receivers
}
