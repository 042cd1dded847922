package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/store"
)

var errNoArchive = errors.New("archive.url: is missing, and with an outside NATS there is no archive without it")

func archiveCommand() *cobra.Command {
	return group("archive", "Look after the SQL archive of transactions", prepareArchiveCommand(), acceptArchiveCommand())
}

func prepareArchiveCommand() *cobra.Command {
	return changing(&cobra.Command{
		Use:   "prepare",
		Short: "Do what the services' logins may not: migrate the schema, and let records leave NATS",
		Long: `Create or migrate the archive's schema, and let records leave the stream in NATS. Once they have begun
to leave, this also removes the lists that the archive has replaced. It can be run at any time.`,
	}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		if m.Books.DB == nil {
			return errNoArchive
		}
		if err := m.Books.Prepare(c.Context()); err != nil {
			return err
		}
		fmt.Fprintf(c.OutOrStdout(), "The archive is ready: %s\n", m.Books.DB.Name)
		return nil
	})
}

func acceptArchiveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "accept --forget-what-is-lost",
		Short: "Go on with an archive that lacks transactions",
		Long: `Go on with an archive that is empty or older than NATS. The transactions that it lacks are forgotten: a client
that repeats one is paid again, and a late return of one finds no record. Look for a newer copy of the
archive first, or restore a backup of the whole mesh. Another mesh's archive is never accepted.`,
	}
	sure := command.Flags().Bool("forget-what-is-lost", false, "accept that a repeated request may be paid again")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		if m.Books.DB == nil {
			return errNoArchive
		}
		_, flaw := m.Books.Check(c.Context())
		switch {
		case flaw == nil:
			return errors.New("the archive lacks nothing, so there is nothing to accept")
		case !errors.Is(flaw, store.ErrWrongArchive), errors.Is(flaw, archive.ErrAhead):
			return flaw
		case !*sure:
			return fmt.Errorf("%w\nTo go on all the same, add --forget-what-is-lost", flaw)
		}
		if err := m.Books.DB.Adopt(c.Context(), m.Owner()); err != nil {
			return err
		}
		fmt.Fprintln(c.OutOrStdout(), "The mesh goes on with this archive.")
		return nil
	})
}
