package e2e

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var briskBank = []string{"--set", "bank.simulated-day=400ms", "--set", "bank.poll-interval=100ms"}

// release is a copy of the data folder that a released dev was killed on. Its chains and its bank are in it.
type release struct {
	manifest
	t            *testing.T
	folder, data string
}

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	root, err := filepath.Abs(filepath.Join("testdata", "releases"))
	rig.Must(t, err)
	folders, err := os.ReadDir(root)
	rig.Must(t, err)
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) {
			t.Parallel()
			test(t, unpackRelease(t, filepath.Join(root, folder.Name())))
		})
	}
}

func unpackRelease(t *testing.T, folder string) release {
	r := release{t: t, folder: folder, data: filepath.Join(t.TempDir(), "data")}
	text, err := os.ReadFile(filepath.Join(folder, "manifest.json"))
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(text, &r.manifest))
	archive, err := zip.OpenReader(filepath.Join(folder, "data.zip"))
	rig.Must(t, err)
	defer archive.Close()
	rig.Must(t, os.CopyFS(r.data, archive))
	return r
}

func TestAReleasesDataFolderOpensAndFinishes(t *testing.T) {
	eachRelease(t, func(_ *testing.T, r release) {
		// Its records move to the archive while it serves.
		dev := r.start(hasty...)
		r.finishes(dev)
		r.wasUnderWay(dev, r.KilledAt)
		dev.Depart(r.Requests[0].ID)
		r.finishes(dev)
	})
}

func TestAReleasesBackupRestoresAndFinishes(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		rig.Must(t, os.RemoveAll(filepath.Join(r.data, "nats")))
		rig.Must(t, os.RemoveAll(filepath.Join(r.data, "keys")))
		config := filepath.Join(r.data, "config.yaml")
		_, err := rig.Run(t, "", nil, "restore", filepath.Join(r.folder, "backup"), "--config", config)
		rig.Must(t, err)

		dev := r.start()
		dev.Unclaimed = func(mined audit.Mined) bool { return string(mined.Data) == "txmesh recover" }
		dev.Command("recover", "--fence", "4")
		dev.Command("bank", "resume", "--nothing-sent")
		dev.Command("chains", "resume", "alpha")
		dev.Command("chains", "resume", "beta")
		r.finishes(dev)
		r.wasUnderWay(dev, r.BackedUpAt)
		dev.Command("recover", "close")
	})
}

func (r release) start(args ...string) *rig.Dev {
	dev := rig.StartDevFrom(r.t, rig.Binary(r.t), r.data, nil, append(args, briskBank...)...)
	// Dev would make a new key in place of one that it does not know.
	dev.Key = r.APIKey
	return dev
}

// finishes repeats every request, and holds the outcome against the chains and the bank's files.
func (r release) finishes(dev *rig.Dev) {
	for _, before := range r.Requests {
		request := new(rig.Request)
		rig.Must(r.t, protojson.Unmarshal(before.Request, request))
		equal(r.t, "the id of a repeated request", dev.Submit(request), before.ID)
	}
	for _, before := range r.Requests {
		tx := dev.Until(before.ID, "ended", rig.Ended)
		equal(r.t, tx.Id+" succeeded", tx.State == succeeded, !before.Fails)
		equal(r.t, tx.Id+" is the release's own", tx.CreatedAt.AsTime().Before(r.KilledAt), true)
		if tx.Bank != nil && !before.Fails {
			dev.Banked(tx.Id, "SETTLED")
		}
	}
	dev.Audit()
	equal(r.t, "the token's supply", dev.Token.Read("totalSupply"), r.Supply)
	r.bankHasMoved(r.Cents)

	// The last message lies behind the tip and past the checkpoint, so only a relayer that resumes finds it.
	beta := rig.Dial(r.t, dev.Info.Chains["beta"].RPC)
	tally := beta.At(beta.Artifact("Tally"), r.Tally)
	rig.Eventually(r.t, "every message is delivered", func() bool { return tally.Read("count") >= r.Messages })
	eachOnce(r.t, tally, r.Messages)
}

// bankHasMoved reads the files that the bank got, wherever under its folder it keeps them.
func (r release) bankHasMoved(want map[string]int64) {
	folder, sent := filepath.Join(r.data, "bank"), r.t.TempDir()
	rig.Must(r.t, fs.WalkDir(os.DirFS(folder), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".ach" || strings.HasPrefix(path, "inbox/") {
			return err
		}
		return os.Link(filepath.Join(folder, path), filepath.Join(sent, strings.ReplaceAll(path, "/", "-")))
	}))
	got, err := audit.Dollars(sent, filepath.Join(folder, "inbox"))
	rig.Must(r.t, err)
	equal(r.t, "cents by account", fmt.Sprint(got), fmt.Sprint(want))
}

// wasUnderWay checks by the histories that the fixture has work at each stage, so that it proves something.
func (r release) wasUnderWay(dev *rig.Dev, at time.Time) {
	seen := map[string]bool{}
	for _, before := range r.Requests {
		tx := dev.Get(before.ID)
		var state txmeshv1.State
		for _, step := range tx.History {
			if step.At.AsTime().Before(at) {
				state = step.State
			}
		}
		var status txmeshv1.BankStatus
		for _, step := range tx.Bank.GetHistory() {
			if step.At.AsTime().Before(at) {
				status = step.Status
			}
		}
		seen[state.String()], seen[status.String()] = true, true
	}
	contains(r.t, seen, "STATE_WAITING", "STATE_QUEUED", "STATE_PENDING", "STATE_SUCCEEDED", "STATE_FAILED")
	contains(r.t, seen, "STATUS_BATCHED", "STATUS_SENT", "STATUS_SETTLED", "STATUS_RETURNED")
}
