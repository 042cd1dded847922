package e2e

import (
	"testing"
	"time"

	"github.com/txmesh/txmesh/e2e/rig"
)

// BenchmarkCustody sends coins from one key of each custody. The stand-ins take 50 ms for a signature.
func BenchmarkCustody(b *testing.B) {
	for _, custody := range []string{"file", "vault", "aws", "gcp"} {
		b.Run(custody, func(b *testing.B) {
			dev, _ := devOnGeth(b, 0, rig.Sets(roomy)...)
			c, key := addCustodians(b, dev), dev.Signers[0].Hex()
			if custody != "file" {
				key = c.key(custody)
			}
			c.aws.Delay.Store(int64(50 * time.Millisecond))
			c.gcp.Delay.Store(int64(50 * time.Millisecond))
			measured := settle(b, dev.Mesh, weiTo(rig.Fresh(), *transactions/4, key))
			equal(b, "succeeded", dev.Audit().Succeeded, *transactions/4)
			measured.report(b)
		})
	}
}
