package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hashicorp/vault/api"
	"github.com/nats-io/nats.go"

	"github.com/txmesh/txmesh/e2e/rig"
)

type logins struct {
	NATS  struct{ User, Password string }
	Redis struct{ Password string }
	Vault map[string]string
}

func (c *composed) logins(service string) (l logins) {
	c.file(service+"-secrets", "logins.yaml", &l)
	return l
}

func (c *composed) vault(token string) *api.Client {
	client, err := api.NewClient(&api.Config{Address: "http://" + c.Address("vault", "8200")})
	rig.Must(c.t, err)
	client.SetToken(token)
	return client
}

func (c *composed) rootToken() string {
	var made map[string]any
	c.file("bootstrap-secrets", "vault.json", &made)
	return made["root_token"].(string)
}

// sign has Vault sign with one of the stack's keys, as the signer does.
func (c *composed) sign(token string) error {
	listed, err := c.vault(c.rootToken()).Logical().List("txmesh/keys")
	rig.Must(c.t, err)
	_, err = c.vault(token).Logical().Write(fmt.Sprint("txmesh/sign/", listed.Data["keys"].([]any)[0]), rig.Object{
		"input": base64.StdEncoding.EncodeToString(make([]byte, 32)),
	})
	return err
}

func (c *composed) forbiddenIsRefused() {
	t, url := c.t, "nats://"+c.Address("nats-1", "4222")
	_, err := nats.Connect(url)
	contains(t, err, "Authorization Violation")
	everyone := []string{
		"txmesh.write.record.doc.key.x", "txmesh.write.record.doc.api-key.x", "txmesh.write.record.doc.pause.alpha",
		"txmesh.write.record.doc.recovery.alpha",
		"$JS.API.STREAM.DELETE.TXMESH_DEAD", "$JS.API.STREAM.PURGE.TXMESH_INDEX",
		"$JS.API.STREAM.UPDATE.TXMESH_RECORDS", "$JS.API.STREAM.CREATE.X",
		"$JS.API.STREAM.MSG.DELETE.TXMESH_RECORDS", "$JS.API.STREAM.MSG.DELETE.TXMESH_INDEX",
	}
	owners := map[string]string{
		"txmesh.write.record.doc.spending.alpha.x": "signer", "txmesh.write.record.doc.lane.alpha.x": "signer replacer",
		"txmesh.write.record.deposit.x.y": "relayer", "txmesh.write.record.claims.x": "gateway",
		"txmesh.write.record.doc.archive.only":         "orchestrator",
		"txmesh.write.record.doc.chain.x":              "pending-watcher",
		"$JS.API.CONSUMER.MSG.NEXT.TXMESH_ISSUE.alpha": "signer",
		"$JS.API.CONSUMER.MSG.NEXT.TXMESH_SEND.alpha":  "sender", "txmesh.issue.alpha": "orchestrator replacer",
		"$KV.TXMESH_CHECKPOINTS.x": "relayer gateway", "$KV.TXMESH_LEASES.sender.x": "sender",
		"$JS.API.STREAM.MSG.DELETE.TXMESH_DEAD": "gateway", "$JS.API.STREAM.MSG.GET.TXMESH_ISSUE": "orchestrator",
	}
	for _, service := range rig.Services {
		login := c.logins(service)
		conn, err := nats.Connect(url, nats.UserInfo(login.NATS.User, login.NATS.Password),
			nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		rig.Must(t, err)
		for _, subject := range slices.Concat(everyone, slices.Collect(maps.Keys(owners))) {
			if !strings.Contains(owners[subject], service) {
				rig.Must(t, errors.Join(conn.Publish(subject, nil), conn.Flush()))
				contains(t, conn.LastError(), `Permissions Violation for Publish to "`+subject)
			}
		}
		for _, subject := range []string{"txmesh.>", "_INBOX.operator.>"} {
			_, err := conn.SubscribeSync(subject)
			rig.Must(t, errors.Join(err, conn.Flush()))
			contains(t, conn.LastError(), `Permissions Violation for Subscription to "`+subject)
		}
		conn.Close()

		equal(t, service+" has Redis' password", login.Redis.Password != "", service == "signer")
		var token string
		if login.Vault != nil {
			secret, err := c.vault("").Logical().Write("auth/approle/login", rig.Object{
				"role_id": login.Vault["role-id"], "secret_id": login.Vault["secret-id"],
			})
			rig.Must(t, err)
			token = secret.Auth.ClientToken
			_, err = c.vault(token).Logical().Write("transit/keys/txmesh/config", rig.Object{"exportable": true})
			contains(t, err, "permission denied")
		}
		_, err = c.vault(token).Logical().Write("transit/decrypt/txmesh-bank", nil)
		equal(t, service+" may decrypt account numbers", !strings.Contains(err.Error(), "permission denied"),
			service == "orchestrator")
		err = c.sign(token)
		if service == "signer" {
			rig.Must(t, err)
		} else {
			contains(t, err, "permission denied")
		}
	}
}

// secrets returns what must be found nowhere, in each spelling.
func (c *composed) secrets(info stackInfo) []string {
	// The stack's own keys cannot be had, so one is imported: first wrapped, and then moved into the plugin.
	key := crypto.Keccak256(rig.Fresh().Bytes())
	command, err := c.Run("txmesh", "keys", "import", "--treasury", "--set", "custody.default=")
	rig.Must(c.t, err)
	command.Stdin = strings.NewReader(hex.EncodeToString(key))
	address, err := c.output(command, nil)
	rig.Must(c.t, err)
	equal(c.t, "its address", address, crypto.PubkeyToAddress(crypto.ToECDSAUnsafe(key).PublicKey).Hex())
	c.txmesh("keys", "move", address)
	equal(c.t, "keys in the plugin", strings.Count(c.txmesh("keys", "list"), "vault-plugin"), 3)
	signer := c.logins("signer")
	return []string{
		string(key), hex.EncodeToString(key), strings.ToUpper(hex.EncodeToString(key)),
		base64.RawStdEncoding.EncodeToString(key), new(big.Int).SetBytes(key).String(),
		info.APIKey, urlSecret, accountSecret, webhookSecret, c.rootToken(), signer.NATS.Password,
		signer.Redis.Password, signer.Vault["secret-id"],
	}
}

func (c *composed) noneHolds(secrets []string) {
	places := texts(c.t, filepath.Join(c.Dir, "logs"), c.Volume("nats-1"), c.Volume("nats-2"), c.Volume("nats-3"))
	places["replies, metrics and commands' output"] = c.told.String()
	contains(c.t, slices.Collect(maps.Values(places)), "vault:v1:")
	for place, text := range places {
		for i, secret := range secrets {
			if strings.Contains(text, secret) {
				c.t.Errorf("%s holds secret %d", place, i)
			}
		}
	}
}
