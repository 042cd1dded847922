package client

import "fmt"

// NoticeKind is something that the client does on its own.
type NoticeKind int

const (
	// FailedOver means that a call went to another gateway, since From did not answer.
	FailedOver NoticeKind = iota + 1
	// MovedRegion means that Wait went to another region, since it saw no progress at From.
	MovedRegion
	// Resubmitted means that Wait submitted a request again, since the mesh did not have it.
	Resubmitted
	// Throttled means that a call waits, as a full backlog or the key's rate asks.
	Throttled
	// Polling means that Wait has lost its stream, and polls until it has one again.
	Polling
)

// Notice tells of one such thing.
type Notice struct {
	Kind NoticeKind
	// From and To are the same unless the client has moved.
	From, To Gateway
	Cause    string
}

func (n Notice) String() string {
	switch n.Kind {
	case FailedOver, MovedRegion:
		return fmt.Sprintf("moved from %s to %s: %s", n.From, n.To, n.Cause)
	case Resubmitted:
		return "submitted again: " + n.Cause
	case Polling:
		return fmt.Sprintf("polling, as %s does not stream: %s", n.From, n.Cause)
	default:
		return "waiting: " + n.Cause
	}
}

func (c *Client) notify(kind NoticeKind, from, to *gateway, cause string) {
	if c.config.Notify != nil {
		c.config.Notify(Notice{Kind: kind, From: from.Gateway, To: to.Gateway, Cause: cause})
	}
}
