package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/mesh"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func messagesCommand() *cobra.Command {
	status := operator(&cobra.Command{
		Use:   "status ID|SOURCE_TRANSACTION",
		Short: "Show a message, or those of a source transaction",
		Args:  cobra.ExactArgs(1),
	}, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		message, err := m.Relay.GetMessage(c.Context(), &txmeshv1.GetMessageRequest{Id: args[0]})
		if err == nil {
			return showMessages(c, message)
		} else if !fault.Is(err, fault.NotFound) {
			return err
		}
		found, failure := m.Relay.ListMessages(c.Context(), &txmeshv1.ListMessagesRequest{SourceTransaction: args[0]})
		if len(found.GetMessages()) == 0 {
			return cmp.Or(failure, err)
		}
		return showMessages(c, found.Messages...)
	})
	return group("messages", "See, relay and retry cross-chain messages", listMessagesCommand(), status,
		relayMessageCommand(), retryMessagesCommand())
}

func showMessages(c *cobra.Command, messages ...*txmeshv1.Message) error {
	var rows [][]string
	for _, m := range messages {
		state := strings.ToLower(strings.TrimPrefix(m.State.String(), "MESSAGE_STATE_"))
		detail := cmp.Or(m.Cause, m.Delivery.GetHeldBy(), m.Delivery.GetCertificate().GetHash())
		destination := cmp.Or(m.DestinationChain, lifecycle.DestinationName(m))
		rows = append(rows, []string{m.Id, state, m.Chain, strconv.FormatUint(m.BlockNumber, 10), destination, detail})
	}
	return table(c.OutOrStdout(), "ID STATE CHAIN BLOCK DESTINATION DETAIL", rows)
}

func listMessagesCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the messages that are not delivered"}
	request := new(txmeshv1.ListMessagesRequest)
	command.Flags().StringVar(&request.State, "state", "", "only those that are waiting, delivering or parked")
	return operator(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		all, err := openMessages(c, m, request)
		if err != nil {
			return err
		}
		return showMessages(c, all...)
	})
}

func openMessages(
	c *cobra.Command, m *mesh.Mesh, request *txmeshv1.ListMessagesRequest,
) (all []*txmeshv1.Message, err error) {
	for {
		page, err := m.Relay.ListMessages(c.Context(), request)
		all = append(all, page.GetMessages()...)
		request.PageToken = page.GetNextPageToken()
		if err != nil || request.PageToken == "" {
			return all, err
		}
	}
}

func retryMessagesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "retry ID...|--all",
		Short: "Give parked messages new tries",
		Args:  cobra.ArbitraryArgs,
	}
	all := command.Flags().Bool("all", false, "retry every parked message")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, ids []string) (err error) {
		var messages []*txmeshv1.Message
		if *all == (len(ids) > 0) {
			return errors.New("give either ids or --all")
		} else if *all {
			messages, err = openMessages(c, m, &txmeshv1.ListMessagesRequest{State: "parked"})
		}
		for _, id := range ids {
			messages = append(messages, &txmeshv1.Message{Id: id})
		}
		if err != nil {
			return err
		}
		for i, message := range messages {
			messages[i], err = m.Relay.RetryMessage(c.Context(), &txmeshv1.RetryMessageRequest{Id: message.Id})
			if err != nil {
				return fmt.Errorf("%.66s: %w", message.Id, err)
			}
			if !messages[i].Retried {
				fmt.Fprintf(c.ErrOrStderr(), "%s is not parked, so nothing was retried.\n", messages[i].Id)
			}
		}
		return showMessages(c, messages...)
	})
}

func relayMessageCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "relay SOURCE_TRANSACTION --chain CHAIN",
		Short: "Relay a transaction's messages, whatever their sender and the checkpoints",
		Args:  cobra.ExactArgs(1),
	}
	request := new(txmeshv1.RelayMessageRequest)
	command.Flags().StringVar(&request.Chain, "chain", "", "the source `CHAIN`")
	command.Flags().StringVar(&request.Id, "id", "", "relay only the message with this `ID`")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		request.SourceTransaction = args[0]
		response, err := m.Relay.RelayMessage(c.Context(), request)
		showBackfills(c, response.GetBackfills())
		return err
	})
}
